"""What makes two spellings one id. DATA, requests and the live store all go by this."""

import unicodedata

PADDING = (
    " \t\r\n\0\xa0\u200b\u3000\ufeff"  # what typing, pasting and fixed-width exports leave around a text
)


def normalised_id(id_: str) -> str:
    """The id without padding, and with each accent in its one-character form (NFC)."""
    return unicodedata.normalize("NFC", id_).strip(PADDING)
