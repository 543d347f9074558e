import pytest

from goldgate.files.tables.headers import find_columns
from goldgate.records.errors import BadInput


@pytest.mark.parametrize(
    ("headers", "answer", "reference"),
    [
        ("question,answer,prediction", "prediction", "answer"),
        ("question,answer,dataset_answer,correct", "answer", "dataset_answer"),
        ("Question,ANSWER,Correct?", "ANSWER", None),
        ("Question,Model answer,Acceptable?", "Model answer", None),
        ("prompt,answer", None, "answer"),
        ("input,actualOutput,Expected Output", "actualOutput", "Expected Output"),
    ],
)
def test_the_answer_is_told_from_the_reference(headers, answer, reference):
    columns = find_columns(headers.split(","), {})
    assert (columns.get("answer"), columns.get("reference")) == (answer, reference)


def test_verdicts_grade_and_references_are_kept(project, imported):
    table = """\
        id,question,answer,expected,correct,latency_ms,why
        007,Version?,1.10,1.10,Yes,1500,same
        b,Sure?,no,"['yes', 'y']",FALSE,,
        c,Who?,,me,,20,
        """
    got = imported(project.write("t.csv", table))
    assert got.suite["graders"] == ["label"]
    assert [(t.case, t.output, t.label, t.seconds, t.metadata) for t in got.traces] == [
        ("007", "1.10", True, 1.5, {"why": "same"}),
        ("b", "no", False, None, None),
        ("c", None, None, 0.02, None),
    ]
    assert [case.expected for case in got.cases.values()] == [["1.10"], ["yes", "y"], ["me"]]
    assert "ungraded, in 1 row: c" in got.notes


def test_ids_do_not_depend_on_the_order_of_rows(project, imported):
    rows = ["Who?,a,yes", "Who?,b,no", "Who?,b,yes", "Where?,c,no", "何?,d,no", "誰?,d,no"]
    labels = []
    for name, order in (("a", rows), ("b", rows[::-1])):
        file = project.write(f"{name}.csv", "\n".join(["question,answer,correct", *order]))
        labels.append({t.case: (t.output, t.label) for t in imported(file, out=name).traces})
    assert labels[0] == labels[1]
    assert len(labels[0]) == len(rows)


def test_numbered_repeats_share_a_case(project, imported):
    got = imported(
        project.write("t.tsv", "question\toutput\ttrial\tpass\nQ\tb\t10\t0\nQ\ta\t9\t1\n")
    )
    assert len(got.cases) == 1
    assert [trace.output for trace in got.traces] == ["a", "b"]


def test_flags_name_unusual_columns(project, imported):
    file = project.write("t.json", [{"Frage": "Q", "Ist": "a", "Soll": "A", "label": "math"}])
    with pytest.raises(BadInput, match=r"(?s)Frage, Ist, Soll.*tau_bench.*--question-column"):
        imported(file)
    flags = ["--question-column", "frage", "--answer-column", "Ist", "--reference-column", "Soll"]
    got = imported(file, *flags, "--verdict-column", "")
    assert got.suite["graders"] == [{"one_of": {"normalize": True}}]
    assert (got.traces[0].output, got.traces[0].metadata) == ("a", {"label": "math"})
    with pytest.raises(BadInput, match="Did you mean 'Frage'"):
        imported(file, "--question-column", "Frag")


def test_expected_answers_alone_make_a_suite_for_an_agent(project, imported):
    got = imported(project.write("t.csv", "question,expected\nSix times seven?,42\n"))
    assert got.suite["agent"] == "agent.py:answer"
    assert [case.expected for case in got.cases.values()] == [["42", 42]]
    project.write("out/agent.py", "def answer(question): return 42")
    project.run("run", "out/goldgate.yaml", code=0)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("question,answer,correct\nA,a,yes\nB,b,maybe\n", r'(line|row) 3, correct: "maybe"'),
        ("question,answer,correct\nA,a,yes\n,b,no\n", r"(line|row) 3.*question is empty"),
        ("question,output,expected\nA,a,a\nB,b,\n", r"(line|row) 3.*nothing grades"),
        ("question,answer,correct\nA,a,\n", "empty in every row"),
        ("output,correct\na,yes\n", "no column of questions"),
        ("question,answer\n", "no records"),
        ("question,output\nA,a\n", "nothing to grade them by"),
        ("question,answer_format\nA,\n", "neither recorded nor expected"),
        ("question,output,pass,trial\nA,a,1,0\nA,b,1,0\n", "there twice"),
    ],
)
def test_faults_are_named(project, imported, table, message):
    with pytest.raises(BadInput, match=message):
        imported(project.write("t.csv", table))


@pytest.mark.parametrize(
    ("name", "right", "total"),
    [
        ("nq301/NQ_DPR.jsonl", 1477, 3610),
        ("nq301/NQ_FiD-KD.jsonl", 1789, 3610),
        ("nq301/NQ301_text-davinci-003_zeroshot.jsonl", 38, 301),
        ("nq301/NQ301_human.tsv", 816, 1490),
        ("nq301/NQ301_gpt-4.tsv", 768, 1490),
        ("opstower/OpsTower-2023-09-17-aws_services.csv", 23, 25),
        ("opstower/ReleaseAi-2023-09-17-aws_services.csv", 18, 25),
    ],
)
def test_accuracies_of_public_data(project, imported, shared_data, name, right, total):
    imported(shared_data / name)
    suite = project.root / "out/goldgate.yaml"
    suite.write_text(suite.read_text().replace("normalize: true", "normalize: squad"))
    metrics = project.json("run", "out/goldgate.yaml", "--no-gate")["metrics"]
    assert (metrics["cases"], metrics["accuracy"]) == (total, pytest.approx(right / total))


@pytest.mark.parametrize("pattern", ["nq301/NQ_*.jsonl", "opstower/*-2023-*.csv"])
def test_two_agents_files_pair_up(imported, shared_data, pattern):
    first, second = (
        {name: case.input for name, case in imported(file, out=file.stem).cases.items()}
        for file in shared_data.glob(pattern)
    )
    assert first == second


LISTED, LABELLED = ["Bern", "Oslo"], {"A": "Bern", "B": "Oslo"}


@pytest.mark.parametrize(
    ("columns", "choices"),
    [
        ({"choices": LISTED}, LISTED),
        ({"Options": "['Bern', 'Oslo']"}, LISTED),
        ({"choices": "['Bern'\n \"Oslo\"]"}, LISTED),
        ({"choices": "A) Bern B) Oslo"}, "A) Bern B) Oslo"),
        ({"options": LABELLED}, LABELLED),
        ({"choices": {"text": LISTED, "label": ["A", "B"]}}, LABELLED),
        ({"choices": "{'text': array(['Bern', 'Oslo'], dtype=object), 'label': ['A', 'B']}"},
         LABELLED),
        ({"choices": [{"label": k, "text": v, "right": k == "B"} for k, v in LABELLED.items()]},
         LABELLED),
        (LABELLED | {"C": None}, LABELLED),
        ({"option_b": "Oslo", "option_a": "Bern"}, LABELLED),
    ],
)  # fmt: skip
def test_the_agent_is_given_the_choices(project, imported, columns, choices):
    got = imported(project.write("set.json", [{"question": "Which?", "answerKey": "B"} | columns]))
    (case,) = got.cases.values()
    assert case.input == {"question": "Which?", "choices": choices}
    assert (case.expected, case.metadata) == (["B"], None)
    assert "answer(question, choices)" in got.text


@pytest.mark.parametrize(
    "columns",
    [
        {"options": {"temperature": 0}},
        {"choices": [{"message": {"content": "B"}}]},
        {"answer_1": "B", "answer_2": "b"},
    ],
)
def test_what_is_no_choice_stays_from_the_agent(project, imported, columns):
    got = imported(project.write("set.json", [{"question": "Which?", "answer": "B"} | columns]))
    assert [(case.input, case.metadata) for case in got.cases.values()] == [("Which?", columns)]


def test_references_as_numpy_prints_them(project, imported):
    got = imported(project.write("set.csv", "question,answers\nWhich?,['Bern' 'Oslo']"))
    assert [case.expected for case in got.cases.values()] == [LISTED]


def test_an_id_tells_choices_apart_but_not_their_spacing(project, imported):
    def ids(name, rows):
        return list(
            imported(project.write(f"{name}.csv", "question,A,B,answer\n" + rows), out=name).cases
        )

    first, second = ids("a", "Which?,San Jose,Oslo,A\nWhich?,Lima,Oslo,A")
    assert first != second
    assert ids("b", "Which?,San\xa0Jose,Oslo,A") == [first]


def test_answers_that_point_into_a_context(project, imported):
    answers = {"text": ["Bern"], "answer_start": [3]}
    row = {"question": "Where?", "context": "In Bern.", "answers": answers}
    (case,) = imported(project.write("set.json", [row])).cases.values()
    assert (case.input, case.expected) == ({"question": "Where?", "passage": "In Bern."}, ["Bern"])
