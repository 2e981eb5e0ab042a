"""The report's colours. Nothing is shown by colour alone, so a print in grey loses nothing."""

from reportlab.lib.colors import HexColor

INK = HexColor("#1b2430")
MUTED = HexColor("#5a6573")
RULE = HexColor("#d5dae1")
SHADE = HexColor("#f1f4f8")
WHITE = HexColor("#ffffff")
BLUE = HexColor("#1f5fa8")
GREEN = HexColor("#17734a")
RED = HexColor("#b3261e")
AMBER = HexColor("#8f5b00")
# The first is the baseline's.
SYSTEMS = tuple(map(HexColor, ("#47525f", "#0072b2", "#c85200", "#008561", "#a8457f", "#8f7000", "#5b4bc4", "#12808f")))
