from st_bridge.providers.reply import Usage

__all__ = ["Usage"]
