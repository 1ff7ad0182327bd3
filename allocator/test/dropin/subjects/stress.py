"""stress-ng's malloc stressor, which verifies what it wrote before it frees or resizes it."""

from trial import Trial, require


def stress_ng(trial: Trial) -> object:
    shapes = (
        ("600000", "--malloc-bytes", "2K", "--malloc-max", "32768"),
        ("30000", "--malloc-bytes", "256K", "--malloc-max", "256", "--malloc-pthreads", "3"),
    )
    for operations, *shape in shapes:
        trial.run(
            *("stress-ng", "--malloc", "1", *shape, "--malloc-touch", "--verify"),
            *("--malloc-ops", operations, "--oomable", "--no-oom-adjust", "--no-madvise"),
        )
    log = trial.log.read_text()
    require("fail:" not in log and "killed" not in log, "the stressor failed")
    return log.count(" successful run completed")
