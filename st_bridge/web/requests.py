"""Reading a request: who sent it, and whether its body has the right shape."""

import re
from typing import Annotated, Any, Literal, NotRequired, TypeVar
from urllib.parse import unquote

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError, field_validator, with_config
from pydantic_core import from_json
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from st_bridge.errors import BridgeError
from st_bridge.pace import give_way
from st_bridge.providers import Message
from st_bridge.services import Services
from st_bridge.web.limits import MOST_MESSAGE_CHARACTERS, MOST_MESSAGES, check_values
from st_bridge.words import complaint, tr

QUICKLY_READ_BYTES = 2**20
SERVICES = web.AppKey("services", Services)
Body = TypeVar("Body", bound=BaseModel)
Text = Annotated[str, Field(max_length=MOST_MESSAGE_CHARACTERS)]
Key = Annotated[str, Field(max_length=500)]

# JavaScript can cut an emoji in half, and JSON then holds an escape that is no character. An escaped backslash and
# a whole pair are matched first so that they are passed over.
_HALF_CHARACTER = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)


class Place(BaseModel):
    """The card and chat that the player has open."""

    card: Key = ""
    chat: Key = ""


@with_config(extra="allow")
class ContentPart(TypedDict):
    type: str
    text: NotRequired[Text]


@with_config(extra="allow")
class _ChatMessage(TypedDict):
    role: Literal["system", "developer", "user", "assistant", "tool", "latest_reminder"]
    content: NotRequired[Text | Annotated[list[ContentPart], Field(max_length=1_000, fail_fast=True)] | None]
    name: NotRequired[str | None]


# Checked, and still a plain dictionary: a model for each of hundreds of messages would delay every turn.
ChatMessage = Annotated[Message, GetPydanticSchema(lambda _, schema_of: schema_of(_ChatMessage))]


class ChatRequest(BaseModel):
    """What the two doors' requests have in common. Other fields are kept in `model_extra`."""

    model_config = ConfigDict(extra="allow")

    model: Key
    messages: Annotated[list[ChatMessage], Field(min_length=1, max_length=MOST_MESSAGES, fail_fast=True)]
    stream: bool | None = False
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    reasoning_effort: str | float | None = None
    tools: list[dict[str, Any]] | None = None

    @field_validator("max_tokens", "max_completion_tokens", mode="before")
    @classmethod
    def _no_limit(cls, limit: Any) -> Any:
        """Some clients say "no limit" with 0 or -1."""
        return None if limit in (0, -1) else limit


async def read_body(request: web.Request, shape: type[Body]) -> Body:
    try:
        body = await request.read()
        await _between_steps(body)
        check_values(body)
        data = _parsed(body)
    except (ValueError, web.RequestPayloadError):
        text = tr("The request's body is not JSON in UTF-8, or is nested too deeply; correct it and send again.")
        raise BridgeError("bad_request", text) from None
    await _between_steps(body)
    try:
        checked = shape.model_validate(data)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(map(str, problem["loc"])) or "/"
        text = tr("The request is not valid at {where}: {problem}.", where=where, problem=complaint(problem))
        raise BridgeError("bad_request", text) from None
    await _between_steps(body)
    return checked


async def _between_steps(body: bytes) -> None:
    if len(body) > QUICKLY_READ_BYTES:
        await give_way()


def _parsed(body: bytes) -> Any:
    """This parser stops at a depth that all later code can still walk, and takes no NaN, as no provider does."""
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError:
        mended = _HALF_CHARACTER.sub(lambda match: match[1] or "\ufffd", body.decode("utf-8-sig"))
        return from_json(mended, allow_inf_nan=False)


def tavern_user(request: web.Request) -> str:
    """The SillyTavern user, as the plugin vouches for them."""
    user = unquote(request.headers.get("X-Bridge-User", ""))
    if not user:
        raise BridgeError("no_user", tr("The /st routes are for the SillyTavern plugin, which sends X-Bridge-User."))
    return user
