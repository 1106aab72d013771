"""What the sidecar says to a player, in their language. Prompts for models never pass through here."""


def tr(template: str, /, **values: object) -> str:
    """`template` is the English, written out at the call so that the catalogues can be checked against the source."""
    return template.format(**values)
