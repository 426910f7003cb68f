"""SentencePiece models, as files and as processors."""

from pathlib import Path
from typing import Any

from ..configs import apply_configs
from ..errors import VocabularyError, require
from ..model_files import ModelFiles
from ..pieces import METASPACE, decode_text
from ..prompt_rule import PromptRule
from ..table import TokenTable, read_once, with_markers


def load(processor: Any) -> TokenTable | None:
    if not is_processor(processor):
        return None
    if not processor.get_piece_size():
        raise VocabularyError("the SentencePieceProcessor has no model; load one into it first")
    # A processor can be loaded with another model, so it is known by its content.
    return read_once(_read_proto, processor.serialized_model_proto(), None)


def is_processor(value: object) -> bool:
    return hasattr(value, "serialized_model_proto")


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    proto = path.read_bytes()
    processor = _processor(proto)
    # The settings come last, and a file cut between two pieces still parses, as a smaller model of another type.
    if not _has_trainer_settings(proto):
        raise VocabularyError("the SentencePiece model is truncated: it ends inside its list of pieces")
    ids = {piece: i for i, piece in enumerate(_pieces(processor))}
    return apply_configs(read_processor(processor), files, ids.get)


def read_processor(processor: Any) -> TokenTable:
    table = read_pieces(processor, _pieces(processor))
    if processor.eos_id() >= 0:
        table.add_eos(processor.eos_id(), "the SentencePiece model")
    if (bos := processor.bos_id()) >= 0:
        table.prompt_rule = PromptRule(bos, (bos,), origin="the SentencePiece model, which has a BOS")
    table.encode = with_markers(processor.encode, table.spellings(table.special_ids))
    return table


def read_pieces(processor: Any, pieces: list[str]) -> TokenTable:
    """Decode a model's pieces, which a wrapper may have renumbered."""
    table = decode_text(pieces, [METASPACE], byte_fallback=processor.is_byte(processor.piece_to_id("<0x00>")))
    ids = list(range(processor.get_piece_size()))
    kinds = zip(processor.is_control(ids), processor.is_unknown(ids), processor.is_unused(ids), strict=True)
    control = {processor.id_to_piece(i) for i, flags in enumerate(kinds) if any(flags)}
    table.add_special(i for i, piece in enumerate(pieces) if piece in control)
    table.drops_leading_space = not processor.decode_pieces([METASPACE[0], "a"]).startswith(" ")
    return table


def _read_proto(proto: bytes) -> TokenTable:
    return read_processor(_processor(proto))


def _processor(proto: bytes) -> Any:
    try:
        return require("sentencepiece", "sentencepiece").SentencePieceProcessor(model_proto=proto)
    except (RuntimeError, ValueError, OSError) as error:
        raise VocabularyError(f"the SentencePiece model is truncated or damaged: {error}") from error


def _pieces(processor: Any) -> list[str]:
    return list(processor.id_to_piece(list(range(processor.get_piece_size()))))


def _has_trainer_settings(proto: bytes) -> bool:
    """Whether anything follows the pieces, each of which is the byte 0A, a varint length and that many bytes."""
    at = 0
    while proto[at : at + 1] == b"\n":
        length = shift = 0
        while proto[at := at + 1] & 0x80:
            length, shift = length | (proto[at] & 0x7F) << shift, shift + 7
        at += 1 + (length | proto[at] << shift)
    return at < len(proto)
