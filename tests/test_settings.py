import pytest

from mummyseg import MummysegError
from mummyseg.core.units import parse_block, parse_voxel_size
from mummyseg.settings.presets import load_settings, preset_names, settings_as_yaml


@pytest.mark.parametrize("name", preset_names())
def test_each_preset_loads_and_survives_yaml(name, tmp_path):
    (tmp_path / "all.yaml").write_text(settings_as_yaml(load_settings(name)))
    assert load_settings(config=tmp_path / "all.yaml") == load_settings(name)


def test_the_papers_eight_settings_have_its_column_counts():
    expected = {"dog": (79, 55), "raptor": (71, 95), "ibis": (71, 71), "jar": (79, 79)}
    for specimen, counts in expected.items():
        for kind, count in zip(("forest", "network"), counts, strict=True):
            settings = load_settings(f"{specimen}-{kind}")
            assert settings.classifier.kind == kind
            assert sum(len(feature.columns()) for feature in settings.features) == count


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "c.yaml").write_bytes("folds: 3\r\n\r\nclasses:\r\n- {id: 1, name: résine}\r\n".encode(encoding))
    settings = load_settings("fast", tmp_path / "c.yaml")
    assert (settings.folds, settings.classes[0].name) == (3, "résine")
    assert settings.features == load_settings("fast").features


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fold: 3", "fold is not a setting. Did you mean folds"),
        ("classifier: {kind: forest, tres: 3}", "classifier.tres is not a setting. Did you mean trees"),
        ("classifier: {kind: svm}", "kind is svm; use one of committee, forest"),
        ("features: [{kind: histogram, radius: 500}]", "features.1.radius: .* 127"),
        ("smoothing: much", "smoothing: .*auto.*number"),
        ("folds: 2\nfolds: 3", "folds is given twice"),
        ("- 1", "key: value"),
        ("a: [", "not valid YAML"),
        ("[" * 5000, "not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=range(10),
)
def test_a_bad_config_is_explained(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(MummysegError, match=rf"c\.yaml.*{message}"):
        load_settings(config=tmp_path / "c.yaml")


def test_sizes_as_users_type_them():
    for text in ("24.19um", " 24.19 µm", "24.19UM", "0.02419mm", "24190nm", "24.19x24.19x24.19μm"):
        assert parse_voxel_size(text) == (24.19, 24.19, 24.19)
    assert parse_voxel_size("2.78, 2.08, 2.08 mm") == (2780, 2080, 2080)
    for text in ("24.19", "24,19um", "0um", "-1um", "1mm,2um,3um", "1,1,1000um", "3 feet", ""):
        with pytest.raises(MummysegError, match="voxel size"):
            parse_voxel_size(text)
    assert (parse_block("64"), parse_block("8x16x32")) == ((64, 64, 64), (8, 16, 32))
    for text in ("0", "50", "8,8", "4096"):
        with pytest.raises(MummysegError, match="block size"):
            parse_block(text)


def test_auto_and_kinds_take_any_letter_case(tmp_path):
    (tmp_path / "settings.yaml").write_text("islands: Auto\nclassifier: {kind: XGBoost}")
    settings = load_settings(config=tmp_path / "settings.yaml")
    assert (settings.islands, settings.classifier.kind) == ("auto", "xgboost")
