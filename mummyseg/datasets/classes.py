"""The materials of the generated mummy."""

AIR, JAR, MORTAR, WRAPPINGS, PADDING, FEATHERS, TISSUE, BONE = range(1, 9)

CLASSES: dict[int, tuple[str, tuple[int, int, int]]] = {
    AIR: ("air", (50, 80, 160)),
    JAR: ("jar", (230, 110, 30)),
    MORTAR: ("mortar", (160, 90, 220)),
    WRAPPINGS: ("wrappings", (60, 190, 235)),
    PADDING: ("padding", (40, 170, 90)),
    FEATHERS: ("feathers", (245, 140, 200)),
    TISSUE: ("soft tissue", (215, 40, 55)),
    BONE: ("bone", (250, 225, 60)),
}

# These share their mean grey and spread, so that no threshold can tell them apart.
TEXTURE_ONLY_PAIRS = ((WRAPPINGS, PADDING), (FEATHERS, TISSUE))
