import re
from pathlib import Path

import pytest

from core.datasets.dataset import ScanMetadata
from core.datasets.filename_parsing import (
    infer_metadata_from_names,
    parse_metadata_with_pattern,
    read_metadata_table,
    read_subject_attributes,
)
from core.datasets.scan_discovery import discover_scans
from core.errors import StudioError

SCAN_DIRECTORY = Path("/scans")


def parse_names(parser, names, *args):
    """Return the `(subject, label, quality)` that `parser` assigns to each of `names`."""
    metadata_by_path = parser(SCAN_DIRECTORY, [SCAN_DIRECTORY / name for name in names], *args)
    return [tuple(vars(metadata).values()) for metadata in metadata_by_path.values()]


def infer_subjects(names):
    return [subject for subject, *_ in parse_names(infer_metadata_from_names, names)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("s0007_happiness_lo.ply", ("s0007", "happiness", "lo")),
        ("s0007_lo.ply", ("s0007", "neutral", "lo")),
        ("s0007.abs.gz", ("s0007", "neutral", "hi")),
        ("scan_001.obj", ("scan_001", "neutral", "hi")),
        ("ann_lee_Smile_HI.obj", ("ann_lee", "smile", "hi")),
        ("ann/smile.obj", ("ann", "smile", "hi")),
        ("lo/surprise/s1.obj", ("s1", "surprise", "lo")),
        ("F0001/F0001_HA02WH_F3D.wrl", ("F0001", "happiness", "hi")),
        ("02463d452.abs", ("02463", "neutral", "hi")),
        ("bs000/bs000_E_HAPPY_0.bnt", ("bs000", "happiness", "hi")),
        ("bs000/bs000_N_N_1.bnt", ("bs000", "neutral", "hi")),
        ("bs000/bs000_LFAU_9_0.bnt", ("bs000", "lfau_9", "hi")),
        ("12/models_reg/3_mouth_stretch.obj", ("12", "mouth_stretch", "hi")),
        (
            "FaceTalk_170725_00137_TA/bareteeth/bareteeth.000001.ply",
            ("FaceTalk_170725_00137_TA", "bareteeth", "hi"),
        ),
    ],
)
def test_file_name_yields_subject_label_and_quality(name, expected):
    assert parse_names(infer_metadata_from_names, [name]) == [expected]


def test_repeated_file_name_is_one_subject_only_if_numbered():
    assert infer_subjects(["ann/scan.ply", "bob/scan.ply"]) == ["ann", "bob"]
    assert infer_subjects(["may/p7.ply", "june/p7.ply"]) == ["p7", "p7"]


def test_pattern_parses_only_matching_files():
    names = ["a/P (1)/x-smile.LOW.ply", "a/notes.ply"]
    assert parse_names(parse_metadata_with_pattern, names, "{subject}/*-{label}.{quality}.ply") == [
        ("P (1)", "smile", "lo")
    ]
    with pytest.raises(StudioError, match=r"needs \{subject\}"):
        parse_names(parse_metadata_with_pattern, names, "{person}")
    with pytest.raises(StudioError, match="No file matches"):
        parse_names(parse_metadata_with_pattern, names, "{subject}_{label}")


@pytest.mark.parametrize(
    "text",
    [
        "path,subject,label,quality\nx/a.ply,007,smile,lo\n",
        "path,subject,label,quality\nx/a.ply,007,\uff33mile.,lo\n",
        "\ufeffStudy 3;;;\r\n\r\nQuality;Path;Label;Subject\r\nLow; x\\a.ply ;Smile;007\r\n;;;\r\n",
    ],
)
def test_table_provides_metadata_only_for_listed_files(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    paths = [SCAN_DIRECTORY / "x/a.ply", SCAN_DIRECTORY / "b.ply"]
    assert read_metadata_table(SCAN_DIRECTORY, paths, tmp_path / "t.csv") == {
        paths[0]: ScanMetadata("007", "smile", "lo")
    }


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("b.ply,1,hi", "no scan 'b.ply' .* line 2"),
        ("a.ply,,hi", "No subject is given for line 2"),
        ("a.ply,1,good", "must be hi or lo"),
        ("a.ply,1,hi\na.ply,2,hi", "listed again"),
    ],
)
def test_invalid_table_row_raises_descriptive_error(tmp_path, rows, expected_message):
    (tmp_path / "t.csv").write_text(f"path,subject,quality\n{rows}\n")
    with pytest.raises(StudioError, match=expected_message):
        read_metadata_table(SCAN_DIRECTORY, [SCAN_DIRECTORY / "a.ply"], tmp_path / "t.csv")


def parse_layout(layout):
    """Return the files and subjects of `layout`, which is `path=subject, ...` without suffixes."""
    pairs = [item.split("=") for item in layout.split(", ")]
    return [f"{path}.ply" for path, _ in pairs], [subject for _, subject in pairs]


@pytest.mark.parametrize(
    "layout",
    [
        "P001_T1=P001, p001_t2=P001, P002_T1=P002, P002_T12=P002",
        "P001T1=P001, P001T2=P001, P002T1=P002",
        "P001/P001_2024-01-05=P001, P001/p001_2024-03-05=P001, P002/P002_2024-01-05=P002",
        "2024-01-05_P001=P001, 2024-03-05_P001=P001, 2024-01-05_P002=P002",
        "P001-smile=P001, P001-Neutral=P001, P002-smile=P002",
        "P001_smile_01=P001, P001_smile_02=P001, P002_smile_01=P002",
        "P001=P001, P001 (1)=P001, P001 (2)=P001, P002 (1)=P002",
        "P001/visit1=P001, P001/Visit_2=P001, P002/visit1=P002",
        "P001_T1/model=P001, P001_T2/model=P001, P002_T1/model=P002",
        "P001/IMG_1234=P001, P001/IMG_1235=P001, P002/IMG_2000=P002",
        "pre/ann=ann, Post/Ann=ann, pre/bob=bob, post/bob=bob",
        "site_a/ann/scan=ann, site_a/bob/scan=bob, site_b/cy/scan=cy",
        "sub-01/ses-1/scan=sub-01, sub-01/ses-2/scan=sub-01, sub-02/ses-1/scan=sub-02",
        "ann_smith=ann_smith, ann_smith_smile=ann_smith, ann_jones_smile=ann_jones",
        "ann_smith/scan=ann_smith, ann_jones/scan=ann_jones",
        "ann_neutral=ann, ann_tongue=ann, bob_neutral=bob, bob_cheeks=bob",
        "ann_tongue=ann, ann_cheeks=ann, bob_tongue=bob, bob_cheeks=bob",
        "s1-0001_neutral_hi=s1-0001, s1-0002_lo=s1-0002, s101-0001=s101-0001",
        "patient_01=patient_01, patient_02=patient_02, control_01=control_01",
        "scan (1)=scan (1), scan (2)=scan (2), T1=T1, T2_smile=T2",
        "F0001_HA02WH_F3D=F0001, f0001_ne00wh_f3d=F0001",
    ],
)
def test_unambiguous_layout_yields_one_subject_per_person(layout):
    names, expected = parse_layout(layout)
    assert infer_subjects(names) == expected


def test_labels_and_qualities_are_parsed_despite_visit_suffixes():
    assert parse_names(
        infer_metadata_from_names, ["P001-smile.ply", "P001_smile_01_lo.ply", "P002_post.ply"]
    ) == [
        ("P001", "smile", "hi"),
        ("P001", "smile", "lo"),
        ("P002", "post", "hi"),
    ]


@pytest.mark.parametrize(
    "layout",
    [
        "ann_smith=ann_smith, ann_jones=ann_jones, bob_smith=bob_smith, cy_lee=cy_lee",
        "ann_smith=ann_smith, ann_jones=ann_jones, bob_lee_smile_lo=bob_lee",
        "patient_a=patient_a, patient_b=patient_b",
        "P001_1=P001, p001_2=P001, P002_1=P002, P003=P003",
        "P001a=P001, P001b=P001, P002a=P002",
        "P001_mouth_open=P001, P001_neutral=P001, P002_mouth_open=P002",
        "ann_1=ann, ann_2=ann, bob_lee_1=bob_lee",
        "ann=ann, ann (1)=ann, bob (1)=bob",
        "ann/1=ann, ann/2=ann, bob/1=bob",
        "london/ann=ann, london/bob=bob, paris/ann=ann",
        "london/ann/scan=ann, london/bob/scan=bob, paris/cy/scan=cy",
        "site_a/01/scan=site_a/01, site_a/02/scan=site_a/02, site_b/01/scan=site_b/01",
        "lab_scan_001=lab_scan_001, lab_scan_002=lab_scan_002",
    ],
)
def test_ambiguous_layout_error_suggests_valid_patterns(layout):
    names, expected = parse_layout(layout)
    with pytest.raises(StudioError, match="is ambiguous") as exception_info:
        parse_names(infer_metadata_from_names, names)
    patterns = re.findall(r'--pattern "(.*?)"', str(exception_info.value))
    results = [
        [subject for subject, *_ in parse_names(parse_metadata_with_pattern, names, pattern)]
        for pattern in patterns
    ]
    assert expected in results
    assert all(len(subjects) == len(names) for subjects in results)


def discover_with_table(directory, text, file_count=3):
    for name in "abcd"[:file_count]:
        (directory / f"{name}.ply").touch()
    (directory / "t.csv").write_text(text)
    return discover_scans(directory, table=directory / "t.csv")


def test_synonyms_in_a_column_are_merged(tmp_path):
    (tmp_path / "t.csv").write_text(
        "path,subject,sex,smoker\na.ply,007,F,Y\nb.ply,7,female,no\nc.ply,#101,M,yes\n"
    )
    assert read_subject_attributes(tmp_path / "t.csv") == {
        "007": {"sex: f to m": 0, "smoker: no to yes": 1},
        "7": {"sex: f to m": 0, "smoker: no to yes": 0},
        "#101": {"sex: f to m": 1, "smoker: no to yes": 1},
    }


def test_unused_columns_values_and_files_are_reported(tmp_path):
    discovery = discover_with_table(
        tmp_path,
        "path,subject,site,record,sex,age (years),age (months)\n"
        "a.ply,Ann,x,007,f,2,24\nb.ply,ann,y,007,m,4,48\nc.ply,bob,z,101,m,5,60\n",
        file_count=4,
    )
    assert [entry.subject for entry in discovery.entries] == ["Ann", "Ann", "bob"]
    assert discovery.attributes[discovery.entries[0].key].items() >= {
        ("age (years)", 3),
        ("age (months)", 36),
    }
    assert "record" not in discovery.attributes[discovery.entries[0].key]
    site_warning, sex_warning, skipped_file_warning = discovery.warnings
    assert "column 'site'" in site_warning
    assert "sex of subject 'ann'" in sex_warning
    assert skipped_file_warning == "d.ply is left out: t.csv does not list it."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,subject,age\na.ply,1,31,5\n", "line 2 has 4 cells"),
        ("path,subject,Subject\na.ply,1,2\n", "more than one column named 'subject'"),
        ("path,subject\na.ply,#N/A\n", "No subject is given"),
        ("path,subject\na.ply,ann\0\n", "on line 2 has a control character"),
    ],
)
def test_malformed_table_is_rejected(tmp_path, text, message):
    with pytest.raises(StudioError, match=message):
        discover_with_table(tmp_path, text)
