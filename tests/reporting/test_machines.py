from dispatcher.analysis.result import analyse
from dispatcher.reporting.json_report import analysis_json
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.page.render import render_html
from measurer.worker.hardware import cpu_model_in
from tests.reporting.runs import row, run_of


def test_each_view_names_the_machines_and_like_ones_share_a_line():
    zen = {"cpu_model": "Zen", "kernel": "6.1.0", "host_memory_bytes": 2**34}
    rows = [row("a", host=f"vm-{n % 5}", **zen) for n in range(10)]
    rows += [row("a", host="lab", **zen | {"kernel": "6.8.0"}), row("a", host="old"), row("a")]
    analysis = analyse(run_of(rows))

    machines = analysis_json(analysis)["machines"]
    assert len(machines) == 7
    assert machines[:2] == [
        {"host": "lab", "cpu_model": "Zen", "kernel": "6.8.0", "memory_bytes": 2**34},
        {"host": "old", "cpu_model": None, "kernel": None, "memory_bytes": None},
    ]
    for text in (render_markdown(analysis), render_html(analysis.data)):
        assert "5 machines: Zen, Linux 6.1.0, 16.0 GiB of memory" in " ".join(text.split())
        assert "lab: Zen, Linux 6.8.0" in text
        assert "old: unknown processor" in text


def test_a_processor_is_named_on_x86_and_on_arm():
    assert cpu_model_in("processor\t: 0\ncpu family\t: 25\nmodel name\t: EPYC\n\n") == "EPYC"
    arm = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n\nprocessor\t: 1\n"
    assert cpu_model_in(arm) == "Arm implementer 0x41, part 0xd0c"
