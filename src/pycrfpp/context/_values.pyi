from typing import Any, final

@final
class Values:
    def __new__(cls, plan: Any) -> Values: ...
