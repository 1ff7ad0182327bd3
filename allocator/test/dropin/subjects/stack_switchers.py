"""Programs that allocate on stacks which they switch, replace or copy."""

from trial import INPUTS, Trial

from subjects.runtimes import run_in_two_halves


def boost_context(trial: Trial) -> object:
    source = INPUTS / "fibers.cc"
    trial.run("g++", "-O2", "-pthread", "-o", "fibers", source, "-lboost_context", preload=False)
    return run_in_two_halves(trial, trial.directory / "fibers")


def greenlet(trial: Trial) -> object:
    return run_in_two_halves(trial, "/usr/bin/python3", INPUTS / "greenlets.py")


def ruby(trial: Trial) -> object:
    return run_in_two_halves(trial, "ruby", INPUTS / "fibers.rb")
