from typing import final

@final
class Growing: ...
