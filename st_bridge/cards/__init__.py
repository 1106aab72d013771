"""SillyTavern's own files, as people really have them."""

from st_bridge.cards.chat_file import ChatFile, ChatMessage, parse_chat, read_chat

__all__ = ["ChatFile", "ChatMessage", "parse_chat", "read_chat"]
