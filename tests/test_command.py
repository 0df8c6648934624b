"""The lathe command as a user meets it. Times are compared only with figures that are worked out from them."""

import contextlib
import csv
import io
import json
import os
import pty
import re
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import pytest

ROOT = Path(__file__).parent.parent
CONV = "conv c=8 k=4 in=40 kernel=3 pad=1 act=relu"
FIELDS = """suite case family problem out_shape device features solver config status chosen us speedup gflops gbps
    tokens_per_s percent_of_ceiling workspace_bytes max_abs mean_abs cosine note estimated estimated_us""".split()
STEP = """# A model.
up    matmul m=128 n=1 k=64 w=q4_0 count=3
down  matmul m=32 n=1 k=128 w=q4_0 bias=1 count=3

head  matmul m=96 n=1 k=64 packed=0 residual=1  # once
"""
COUNTS = {"up": 3, "down": 3, "head": 1}
ON_CPU = ["--device=cpu", "--quick"]


@pytest.fixture(scope="module")
def lathe(build):
    def run(*arguments, status=0, program="lathe", **variables):
        command = [build / program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | variables)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    path = tmp_path_factory.mktemp("suites") / "step.txt"
    path.write_text(STEP)
    return path


@pytest.fixture(scope="module")
def timed(lathe, step):
    return json.loads(lathe("bench", step, CONV, *ON_CPU, "--all", "--chain", "--format=json").stdout)


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def where(rows, **cells):
    return [row for row in rows if cells.items() <= row.items()]


def suite_file(folder, contents):
    path = folder / "step.txt"
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


class TestBench:
    def test_rows_have_the_documented_fields(self, timed):
        assert {tuple(row) for row in timed} == {tuple(FIELDS)}
        (row,) = where(timed, case="problem_1", chosen=1)
        assert (row["family"], row["problem"], row["out_shape"], row["device"]) == ("conv1d", CONV, "1x4x40", "cpu")
        assert row["gflops"] * row["us"] * 1e3 == pytest.approx(2 * 4 * 40 * 8 * 3)
        assert row["gbps"] * row["us"] * 1e3 == pytest.approx(4 * (8 * 40 + 4 * 8 * 3 + 4 * 40))
        assert row["percent_of_ceiling"] > 0
        assert row["cosine"] == pytest.approx(1)

    @pytest.mark.parametrize("case", [*COUNTS, "problem_1"])
    def test_the_fastest_is_chosen(self, timed, case):
        right = where(timed, case=case, status="ok")
        (chosen,) = where(right, chosen=1)
        assert chosen["us"] == min(row["us"] for row in right)
        assert len(where(right, estimated=1)) == 1
        assert where(right, speedup=1)

    def test_a_decode_step_ends_with_its_totals(self, timed):
        rows = where(timed, suite="step")
        *by_solver, best, chained = where(rows, case="total")
        assert best["us"] == pytest.approx(sum(n * where(rows, case=c, chosen=1)[0]["us"] for c, n in COUNTS.items()))
        assert by_solver
        for total in by_solver:
            times = {case: where(rows, case=case, solver=total["solver"], status="ok") for case in COUNTS}
            expected = sum(COUNTS[case] * min(row["us"] for row in own) for case, own in times.items() if own)
            assert total["us"] == pytest.approx(expected)
            assert ("incomplete" in total["note"]) == (not all(times.values()))
        assert chained is rows[-1]
        assert (best["chosen"], chained["chosen"]) == (0, 1)
        assert "chained" in chained["note"]
        assert chained["tokens_per_s"] == pytest.approx(1e6 / chained["us"])

    def test_estimate_times_one_choice_and_a_filter_marks_the_total(self, lathe, step):
        rows = rows_of(lathe("bench", step, "--device=cpu", "--effort=estimate", "--case=up", "--format=csv"))
        only, total = where(rows, status="ok")
        assert (only["case"], only["chosen"], only["estimated"]) == ("up", "1", "1")
        assert float(total["us"]) == pytest.approx(3 * float(only["us"]))
        assert (total["note"], total["tokens_per_s"]) == ("incomplete: lacks 2 of 3 cases", "")

    def test_equal_problems_are_measured_once(self, lathe, tmp_path):
        suite = tmp_path / "twins.txt"
        suite.write_text(f"one {CONV}\nother {CONV} count=2\n")
        one, other, total = where(rows_of(lathe("bench", suite, *ON_CPU, "--format=csv")), chosen="1")
        assert other == one | {"case": "other"}
        assert float(total["us"]) == pytest.approx(3 * float(one["us"]))

    def test_ablation_ends_with_verdicts(self, lathe, step):
        feature = rows_of(lathe("devices", "--device=cpu", "--format=csv"))[0]["features"].split()[0]
        if feature == "none":
            pytest.skip("this CPU has no feature to switch off")
        rows = rows_of(lathe("bench", step, *ON_CPU, f"--ablate=coopmat,{feature}", "--format=csv"))
        absent, present = rows[-2:]
        assert (absent["case"], absent["status"], absent["speedup"]) == ("verdict", "unsupported", "")
        assert "coopmat is absent" in absent["note"]
        pairs = [where(rows, case=case, chosen="1") for case in COUNTS]
        assert [feature in row["features"].split() for row in pairs[0]] == [True, False]
        expected = geometric_mean(float(without["us"]) / float(having["us"]) for having, without in pairs)
        assert float(present["speedup"]) == pytest.approx(expected)

    def test_compare_counts_a_peer_at_its_best(self, build, step, tmp_path):
        def compare(*arguments):
            command = [sys.executable, ROOT / "bench/compare.py", f"--lathe={build}/lathe", "--device=cpu", *arguments]
            return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

        header = "suite,case,weights,lowering,us\n"
        (tmp_path / "peer-a.csv").write_text(header + "step,up,f32,one,900\nstep,down,f32,one,400\n")
        (tmp_path / "peer-b.csv").write_text(header + "step,up,f16,two,100\nstep,down,f16,two,800\n")
        report = compare(step, "--peer-from", tmp_path, "--keep", tmp_path / "kept", "--lathe-flags=--quick")
        with (tmp_path / "kept/lathe.csv").open() as file:
            up, down = (float(row["us"]) for row in where(csv.DictReader(file), chosen="1")[:2])
        assert f"geometric mean  {geometric_mean([100 / up, 400 / down]):.2f}x" in report
        assert f"({3 * up + 3 * down:.1f} us against 1500.0)" in report
        assert "INCOMPLETE: 1 of 3" in report
        assert compare("--from", tmp_path / "kept") == report


class TestCheck:
    def test_it_times_nothing_and_shows_each_solver_once(self, lathe):
        result = lathe("check", CONV, "--device=cpu", "--format=csv")
        best, every = rows_of(result), rows_of(lathe("check", CONV, "--device=cpu", "--format=csv", "--all"))
        assert [row["solver"] for row in best] == list(dict.fromkeys(row["solver"] for row in every))
        assert {row["us"] for row in every} == {""}
        assert result.stderr == f"lathe: {len(where(every, status='ok'))} configurations right, 0 wrong\n"

    def test_a_wrong_kernel_is_shown_and_can_be_run_again(self, lathe):
        result = lathe("bench", CONV, "--device=cpu", "--format=csv", program="tests/faulty_lathe", status=1)
        wrong = where(rows_of(result), solver="faulty")
        assert len(wrong) > 5
        assert all((row["status"], row["us"], row["chosen"]) == ("wrong", "", "0") and row["note"] for row in wrong)
        assert [row["solver"] for row in where(rows_of(result), chosen="1")] == ["sound", ""]

        _, *again = shlex.split(result.stderr.splitlines()[1])
        (row,) = rows_of(lathe(*again, "--format=csv", program="tests/faulty_lathe", status=1))
        assert row == wrong[0]

    def test_nothing_to_run_is_a_failure_with_a_reason(self, lathe):
        (row,) = rows_of(lathe("check", CONV, *ON_CPU, "--solver=direct", "--config=x", "--format=csv", status=1))
        assert row["status"] == "unsupported"
        assert "config" in row["note"]

    def test_its_threads_sleep_while_they_wait(self, build):
        variables = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
        command = [build / "lathe", "check", CONV, *ON_CPU]
        result = subprocess.run(
            command, capture_output=True, check=True, env=variables | {"OMP_DISPLAY_ENV": "verbose"}
        )
        assert b"GOMP_SPINCOUNT = '0'" in result.stderr or b"KMP_BLOCKTIME='0'" in result.stderr

    def test_a_terminal_gets_a_progress_bar(self, build):
        ours, theirs = pty.openpty()
        shown = b""
        with subprocess.Popen([build / "lathe", "check", CONV, *ON_CPU], stdout=subprocess.PIPE, stderr=theirs) as run:
            os.close(theirs)
            with contextlib.suppress(OSError):  # Linux reports the end of a terminal's output as an error
                while more := os.read(ours, 4096):
                    shown += more
            assert b"\033" not in run.stdout.read()
        os.close(ours)
        assert b"%  cpu  problem_1" in shown


class TestTune:
    @staticmethod
    def tune(lathe, folder, *arguments, **options):
        return rows_of(lathe("tune", *arguments, *ON_CPU, f"--wisdom={folder}", "--format=csv", **options))

    def test_a_later_process_finds_the_winner_and_a_near_length_borrows_it(self, lathe, tmp_path):
        (tuned,) = self.tune(lathe, tmp_path, CONV)
        same, near, far = self.tune(
            lathe, tmp_path, *(CONV.replace("40", n) for n in ("40", "48", "4000")), "--effort=estimate"
        )
        assert [row["origin"] for row in (tuned, same, near, far)] == ["tuned", "tuned", "borrowed", "estimated"]
        assert float(tuned["us"]) > 0
        assert (same["solver"], same["config"], same["us"]) == (tuned["solver"], tuned["config"], tuned["us"])
        assert near["solver"] == tuned["solver"]

    @pytest.mark.parametrize(("cache", "folder"), [("{}/cache", "cache/lathe"), ("relative", ".cache/lathe")])
    def test_wisdom_is_readable_and_under_the_cache_folder(self, lathe, tmp_path, cache, folder):
        lathe("tune", CONV, *ON_CPU, XDG_CACHE_HOME=cache.format(tmp_path), HOME=str(tmp_path))
        (path,) = (tmp_path / folder).iterdir()
        assert path.read_text().startswith("# Lathe wisdom, format 1.")
        assert re.search(r"\n# solvers: [0-9a-f]{16}\n", path.read_text())
        assert "\ntuned\tconv c=8 k=4 in=* kernel=3 pad=1 act=relu\tany\t1x40\t" in path.read_text()

    def test_bench_neither_reads_nor_writes_wisdom(self, lathe, tmp_path):
        lathe("bench", CONV, *ON_CPU, XDG_CACHE_HOME=str(tmp_path))
        assert not list(tmp_path.iterdir())

    def test_a_kernel_that_kills_is_given_up(self, lathe, tmp_path):
        faulty = {"program": "tests/faulty_lathe", "LATHE_TEST_FAULT": "kill"}
        for _ in range(2):
            self.tune(lathe, tmp_path, CONV, status=-signal.SIGKILL, **faulty)
        (row,) = self.tune(lathe, tmp_path, CONV, **faulty)
        assert (row["solver"], row["origin"]) == ("sound", "tuned")
        assert "twice crashed" in row["note"]
        assert [path.suffix for path in tmp_path.iterdir()] == [".txt"]

    def test_ctrl_c_condemns_nothing(self, lathe, tmp_path):
        faulty = {"program": "tests/faulty_lathe", "LATHE_TEST_FAULT": "interrupt"}
        for _ in range(4):
            self.tune(lathe, tmp_path, CONV, status=-signal.SIGINT, **faulty)
        assert all("rejected" not in path.read_text() for path in tmp_path.iterdir())

    def test_a_second_run_times_nothing_unless_it_is_told_to(self, lathe, tmp_path):
        self.tune(lathe, tmp_path, CONV, "--budget=1000")
        (path,) = tmp_path.iterdir()
        first = path.stat().st_ino
        self.tune(lathe, tmp_path, CONV)
        assert path.stat().st_ino == first
        self.tune(lathe, tmp_path, CONV, "--again")
        assert path.stat().st_ino != first

    def test_a_folder_that_cannot_be_made_is_named(self, lathe):
        assert "/dev/null/x" in lathe("tune", CONV, *ON_CPU, "--wisdom=/dev/null/x", status=1).stderr


class TestRandomProblems:
    @staticmethod
    def problems(lathe, *flags):
        return [row["problem"] for row in rows_of(lathe("list", "--format=csv", *flags))]

    def test_a_seed_fixes_them(self, lathe):
        first = self.problems(lathe, "--random=20", "--seed=7")
        assert self.problems(lathe, "--random=30", "--seed=7")[:20] == first
        assert not set(self.problems(lathe, "--random=20", "--seed=8")) & set(first)

    def test_they_cover_the_problem_text(self, lathe):
        rows = rows_of(lathe("list", "--random=1000", "--format=csv"))
        families = "conv1d conv2d conv3d depthwise pointwise transposed matmul matvec"
        assert {row["family"] for row in rows} == set(families.split())
        text = " ".join(row["problem"] for row in rows)
        words = """groups= stride= pad_end= dilation= output_pad= =reflect =replicate =circular batch= packed=0 bias=1
            =relu =leaky_relu slope= =silu =gelu =tanh residual=1 x=f16 x=bf16 y=f16 y=bf16 w=f16 w=bf16 =q4_0 =q5_0
            =q8_0 =q4_K =q6_K =int4 nibbles=m =channels_last =exact"""
        assert [word for word in words.split() if word not in text] == []

    def test_they_can_be_restricted(self, lathe):
        assert all(text.startswith("conv") for text in self.problems(lathe, "--random=50", "--family=conv"))
        assert all("w=q4_K" in text for text in self.problems(lathe, "--random=50", "--set=w=q4_K"))


class TestSuiteFiles:
    @pytest.mark.parametrize(
        "contents",
        [
            STEP.replace("\n", "\r\n"),
            STEP.replace("\n", "\r"),
            "\ufeff" + STEP,
            "\ufeff" + STEP.partition("\n")[2],
            STEP.replace(" ", "\t"),
            STEP.upper().replace("UP", "up").replace("DOWN", "down").replace("HEAD", "head"),
            STEP.replace("\n", " \n \n\n  "),
            STEP.removesuffix("  # once\n"),
        ],
        ids=["crlf", "cr", "bom", "bom_before_a_name", "tabs", "upper_case", "blank_lines", "no_last_newline"],
    )
    def test_an_untidy_file_reads_as_a_clean_one(self, lathe, step, tmp_path, contents):
        clean = rows_of(lathe("list", step, "--format=csv"))
        assert {row["case"]: int(row["count"]) for row in clean} == COUNTS
        assert rows_of(lathe("list", suite_file(tmp_path, contents), "--format=csv")) == clean

    @pytest.mark.parametrize(
        ("line", "words"),
        [
            (b"bad matmul m=0 n=1 k=1", "m=0"),
            (b"bad matmul m=1 n=1 k=1 count=0", "count=0"),
            (b"bad matmul m=1 n=1 k=1 count=2 count=3", "count=3"),
            (b"matmul m=1 n=1 k=1", "expected a name"),
            (b"up matmul m=1 n=1 k=1", "up: an earlier case"),
            (b"total matmul m=1 n=1 k=1", "total"),
            (b"caf\xe9 matmul m=1 n=1 k=1", "UTF-8"),
            ("bad matmul m=1 n=1 k=1".encode("utf-16"), "UTF-8"),
        ],
    )
    def test_an_error_names_the_file_line_and_key(self, lathe, tmp_path, line, words):
        path = suite_file(tmp_path, STEP.encode() + line)
        result = lathe("bench", path, status=2)
        assert result.stderr.startswith(f"lathe: {path}:6: ")
        assert words in result.stderr
        assert result.stdout == ""

    def test_names_stay_text(self, lathe, tmp_path):
        names = ["=1+1", "@sum", "-2", 'a,"b"', "x|<b>*y*", "_z_", "größe_1"]
        path = suite_file(tmp_path, "".join(f"{name} {CONV}\n" for name in names))
        assert [row["case"] for row in json.loads(lathe("list", path, "--format=json").stdout)] == names
        as_csv = [row["case"] for row in rows_of(lathe("list", path, "--format=csv"))]
        assert as_csv == ["'=1+1", "'@sum", "'-2", *names[3:]]
        heading, _, *table = lathe("list", path, "--format=markdown").stdout.strip().splitlines()
        assert heading == "### step"
        assert [line.split()[1] for line in table[-3:]] == [r"x\|\<b\>\*y\*", r"\_z\_", "größe_1"]
        assert len({len(line) for line in table}) == 1

    def test_the_projects_own_suites_are_valid(self, lathe):
        paths = sorted((ROOT / "suites").glob("*.txt"))
        assert {row["suite"] for row in rows_of(lathe("list", *paths, "--format=csv"))} == {p.stem for p in paths}


def test_a_sweep_is_a_valid_suite_that_its_seed_decides(lathe, tmp_path):
    def sweep(seed, *flags):
        command = [sys.executable, ROOT / "bench/sweep.py", "--count=300", "--varied", f"--seed={seed}"]
        return subprocess.run([*command, *flags], capture_output=True, text=True, check=True).stdout

    suite = tmp_path / "sweep.txt"
    suite.write_text(sweep(1))
    assert len(json.loads(lathe("list", "--format=json", suite).stdout)) == 300
    assert sweep(1) == suite.read_text() != sweep(2)
    suite.write_text(sweep(1, "--kinds", "attention", "maps"))
    assert len(json.loads(lathe("list", "--format=json", suite).stdout)) == 300


def test_a_table_has_refusals_only_if_asked_or_if_nothing_ran(lathe):
    check = "check", "--device=cpu", "--candidates=1", "matmul m=8 n=1 k=8"
    assert "is for quantised weights" not in lathe(*check).stdout
    assert "is for quantised weights" in lathe(*check, "--all").stdout
    assert "is for quantised weights" in lathe(*check, "--solver=quantised", status=1).stdout


def test_a_table_lines_its_columns_up(lathe, step):
    assert lathe("list", step, "--case=down", "--case=head", "--set=w=f16").stdout.splitlines() == [
        "step",
        "case  count  family  output      FLOP  problem",
        "down      3  matvec  1x32    8.19e+03  matmul m=32 n=1 k=128 bias=1 w=f16",
        "head      1  matvec  1x96    1.23e+04  matmul m=96 n=1 k=64 packed=0 residual=1 w=f16",
        "",
    ]


def test_devices_heeds_its_flags(lathe):
    flags = ["--device=cpu", "--threads=3", "--without=avx2,neon", "--probe", "--format=json"]
    (cpu,) = json.loads(lathe("devices", *flags).stdout)
    assert (cpu["device"], cpu["cores"], cpu["features"]) == ("cpu", 3, "none")
    assert cpu["gbps"] > 0
    assert cpu["vector_gflops"] > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["bench", "conv c=0 k=4 in=8 kernel=3"], "c=0"),
        (["bench", "conv c=4 k=-1 in=8 kernel=3"], "k=-1"),
        (["bench", "conv c=4 k=6 groups=3 in=8 kernel=3"], "groups=3"),
        (["bench", "conv c=4 k=4 in=8 kernel=5 dilation=3"], "dilation=3"),
        (["bench", "conv c=4 k=4 in=2000000000x2000000000 kernel=3"], "in=2000000000x2000000000"),
        (["bench", CONV + " colour=red"], "colour=red"),
        (["bench", CONV, "--set", "w=q4_0"], "w=q4_0"),
        (["bench", "missing.txt"], "missing.txt"),
        (["bench", CONV, "--device=abacus"], "abacus"),
        (["bench", CONV, "--without=wings"], "wings"),
        (["bench", CONV, "--runs=0"], "--runs 0"),
        (["bench", CONV, "--threads=-1"], "--threads -1"),
        (["bench", CONV, "--format=xml"], "xml"),
        (["bench", CONV, "--case=nobody"], "nobody"),
        (["bench", CONV + " y=f16", "--chain"], "--chain"),
        (["bench", CONV, "--loud"], "--loud"),
        (["check", CONV, "--device=cpu", "--solver=guess"], "solver=guess"),
        (["check", CONV, "--chain"], "--chain does not apply"),
        (["check", "--random=1", "--set=colour=red"], "colour=red"),
        (["check"], "needs a suite"),
        (["polish"], "polish"),
        ([], "--help"),
    ],
)
def test_bad_input_is_named_with_status_2(lathe, arguments, words):
    assert words in lathe(*arguments, status=2).stderr


@pytest.mark.parametrize(
    ("problem", "status", "words"),
    [
        ("conv c=4 k=4 in=2000000x2000000 kernel=3", 2, "more than 2^40 elements"),
        ("conv c=1 k=1 in=3000000000 kernel=3", 2, "must be from 1 to 2147483647"),
        ("conv c=512 k=512 in=30000x30000 kernel=3", 1, "bytes, but cpu has"),
        ("matmul m=1000000 n=1 k=1000000 w=q4_0", 1, "bytes, but cpu has"),
        ("matmul m=20000 n=20000 k=20000", 1, "memory"),
    ],
)
@pytest.mark.parametrize("command", ["bench", "tune"])
def test_what_is_too_large_is_refused_under_a_cap(build, tmp_path, command, problem, status, words):
    if "LATHE_SANITIZE:STRING=\n" not in (build / "CMakeCache.txt").read_text():
        pytest.skip("a sanitizer needs terabytes of address space")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    arguments = [build / "lathe", command, problem, *ON_CPU, "--threads=1"]
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
    result = subprocess.run(arguments, capture_output=True, text=True, check=False, preexec_fn=cap, env=variables)
    assert result.returncode == status
    assert words in result.stdout + result.stderr


def test_a_full_disk_is_a_failure(build):
    with open("/dev/full", "w") as full:
        result = subprocess.run([build / "lathe", "list", CONV], stdout=full, stderr=subprocess.PIPE, check=False)
    assert result.returncode == 1
    assert b"standard output" in result.stderr
