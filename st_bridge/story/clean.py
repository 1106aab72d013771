"""A message's story, without what presets wrap around it. An unchosen option or a status bar never happened."""

import regex

_NOT_STORY = (
    r"think(?:ing)?|analysis|style|script|details|options?|choices?|branches|select(?:ion)?|status\w*|\w*variables?\w*"
    r"|json_?patch|tableEdit|stats?|tracker|summary|选项|選項|状态栏?|狀態欄?|变量\w*|變量\w*|思考|摘要"
)
_OPENING = regex.compile(rf"<({_NOT_STORY})(?:\s[^<>]{{0,200}})?>|(```|<!--)", regex.IGNORECASE)
_CLOSERS = {"```": "```", "<!--": "-->"}
_TAG = regex.compile(r"</?[\p{L}_][\w:-]{0,40}(?:\s[^<>]{0,400})?/?>|\{\{[^{}]{0,200}\}\}")
_OPTION = regex.compile(
    r"\s*(?:[-*>]\s*)?\**(?:\(?\[?(?:\d{1,2}|[A-Ea-e])[.)\]、．:：]|[①-⑩]|(?:Option|选项|選項)\s*\w[.:：])"
)


def story_text(text: str) -> str:
    kept, at = [], 0
    if len(lowered := text.lower()) != len(text):
        lowered = text
    unclosed: set[str] = set()
    for match in _OPENING.finditer(text):
        closer = _CLOSERS.get(match[2]) or f"</{match[1].lower()}>"
        if match.start() < at or closer in unclosed:
            continue
        end = lowered.find(closer, match.end())
        if end < 0:
            unclosed.add(closer)
            continue
        kept.append(text[at : match.start()])
        at = end + len(closer)
    lines = [line for line in _TAG.sub("", "".join(kept) + text[at:]).splitlines() if line.strip()]
    options = next((count for count, line in enumerate(reversed(lines)) if not _OPTION.match(line)), 0)
    return "\n".join(lines[:-options] if options >= 2 else lines).strip()
