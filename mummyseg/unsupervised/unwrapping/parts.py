"""The classes of an unwrapped scan."""

from ...core.classes import LabelClass

EXTERIOR, SUPPORT, METAL, BANDAGE, HOLLOW, BODY = range(1, 7)
# Only in drafts, where they guide the tracking: two kinds of body, and one of bandage.
BONE, SEEDED, VETOED = range(7, 10)

PARTS = (
    LabelClass(id=EXTERIOR, name="exterior", colour=(20, 24, 40)),
    LabelClass(id=SUPPORT, name="support", colour=(140, 90, 200)),
    LabelClass(id=METAL, name="metal", colour=(255, 215, 0)),
    LabelClass(id=BANDAGE, name="bandage", colour=(60, 190, 150)),
    LabelClass(id=HOLLOW, name="hollow", colour=(60, 120, 255)),
    LabelClass(id=BODY, name="body", colour=(235, 90, 60)),
)
