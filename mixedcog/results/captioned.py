"""A table that says under what conditions its numbers hold."""

from html import escape

import pandas as pd


class CaptionedFrame(pd.DataFrame):
    """A DataFrame that prints ``attrs["caption"]`` under itself."""

    @property
    def _constructor(self) -> type[CaptionedFrame]:
        return CaptionedFrame

    def __repr__(self) -> str:
        return "\n".join(filter(None, [super().__repr__(), self.attrs.get("caption")]))

    def _repr_html_(self) -> str | None:
        table, caption = pd.DataFrame(self)._repr_html_(), self.attrs.get("caption")  # type: ignore[operator]
        return f"{table}<p>{escape(caption)}</p>" if table and caption else table
