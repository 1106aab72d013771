"""One row for every call to a provider, what it cost, and the totals that a player sees."""

from st_bridge.ledger.prices import PriceList, Rate
from st_bridge.ledger.reports import Overview, Totals, overview
from st_bridge.ledger.rows import Entry, Ledger, Row

__all__ = ["Entry", "Ledger", "Overview", "PriceList", "Rate", "Row", "Totals", "overview"]
