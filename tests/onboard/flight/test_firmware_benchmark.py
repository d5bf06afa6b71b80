import sys

import numpy as np

from benchmarks.firmware.__main__ import TRIALS, findings, main
from benchmarks.firmware.trials import COPTER, Record, Trial, gnss_off


def failed(trial, **recorded):
    record = Record(
        True, times_s=[1.0], places_m=[np.zeros(2)], errors_m=[1.0], sent_sigmas=[1.0], **recorded
    )
    return [text for text, is_met in findings(trial, COPTER, record, False) if not is_met]


def test_it_is_skipped_without_a_binary(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["firmware"])
    main()
    assert capsys.readouterr().out.startswith("Skipped: give the path of a simulator's binary")


def test_verify_must_pass_the_lake_that_is_crossed_and_fail_one_that_is_not():
    [narrow], wide = [trial for trial in TRIALS if trial.lake_m], Trial("wide", gnss_off, lake_m=600)
    assert failed(narrow, has_finished=True, verdict="pass") == failed(wide, verdict="fail") == []
    assert failed(narrow, has_finished=True, verdict="fail") == ["verify: fail"]
    assert failed(wide, verdict="pass") == ["verify: pass"]
