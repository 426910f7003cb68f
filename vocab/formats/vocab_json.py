"""GPT-2 style vocab.json files, with their merges.txt."""

from pathlib import Path

from ..configs import apply_configs
from ..errors import VocabularyError
from ..model_files import ModelFiles, read_json, read_text
from ..pieces import decode_byte_level
from ..table import TokenTable
from ..vocabulary import MAX_SIZE


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    ids = read_json(path)
    if not all(type(token_id) is int and 0 <= token_id < MAX_SIZE for token_id in ids.values()):
        raise VocabularyError(f"{path} must map each piece to a token ID")
    # These files declare no scheme, so only an unmistakable one is read.
    merges = files.find("merges.txt")
    if not merges or "Ġ" not in ids or "a</w>" in ids:
        raise VocabularyError(
            f"{path} is not a byte-level vocabulary with a merges.txt beside it, and does not declare its "
            "scheme; pass the model's tokenizer.json or its loaded tokenizer"
        )
    pieces = {token_id: piece for piece, token_id in ids.items()}
    table = decode_byte_level([pieces.get(i, "") for i in range(max(pieces) + 1)])
    # A marker such as <mask> that no merge builds is a control token, even if no config lists it.
    merged = set(read_text(merges).replace(" ", "").split("\n"))
    table.add_special(i for piece, i in ids.items() if piece[:1] + piece[-1:] == "<>" and piece not in merged)
    return apply_configs(table, files, ids.get)
