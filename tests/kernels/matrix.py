"""Runs the core end-to-end tests on each of Debian's kernels, for x86-64 and arm64."""

import argparse
import os
import sys

from guest import Guest

GUESTS = [
    Guest("amd64", "5.10", cgroups="hybrid", yama=1),
    Guest("arm64", "5.10", cgroups="hybrid", yama=0),
    Guest("amd64", "6.1", cgroups="hybrid", yama=0),
    Guest("amd64", "6.12", cgroups="v2", yama=1),
    Guest("arm64", "6.1", cgroups="v2", yama=2),
    Guest("arm64", "6.12", cgroups="v2", yama=0),
    Guest("arm64", "6.12", cgroups="v2", yama=1, has_epan=True),
]
# Every test starts an agent, and under emulation the verifier takes seconds over each.
SHORT = [
    "test_old_kernels.py::test_the_full_programs_are_loaded_wherever_they_should_be",
    "test_return_probes.py::test_no_detour_inside_a_probed_call_changes_the_job[auto]",
    "test_python.py::test_fault_has_its_python_line[held]",
]
CORE = [
    *SHORT,
    "test_container.py::test_fault_in_a_bare_container_is_captured[ascend]",
    "test_detectors.py::test_crash_has_the_first_signals_address_and_stack[handler2--6]",
    "test_detectors.py::test_crash_inside_the_vdso_has_its_callers",
    "test_python.py::test_crash_has_its_python_stack_although_the_process_is_gone[crash]",
    "test_hangs.py::test_each_threads_call_and_whole_stack_are_kept_and_recovery_is_marked",
    "test_hangs.py::test_a_rank_that_computes_has_its_whole_stack_every_time",
    "test_ledger.py::test_native_callers_of_one_wrapper_are_told_apart",
    "test_launches.py::test_candidates_are_what_no_wait_has_seen_finish_with_names_and_dimensions",
    "test_record.py::test_the_step_rules_can_be_changed",
    "test_hold.py::test_job_under_a_strict_seccomp_filter_ends_as_it_would_have",
    "test_hold.py::test_sigkill_ends_the_hold_and_the_debugger[all, agent first]",
    "test_coverage.py::test_agent_works_from_a_nested_pid_namespace_and_ignores_the_outside",
    "test_fallbacks.py::test_tables_grow_on_demand_unless_preallocated[preallocated]",
    "test_fallbacks.py::test_a_sigbus_whose_file_cannot_be_named_is_still_a_crash_with_its_stack",
    "test_fallbacks.py::test_probes_none_reports_an_oom_kill",
    "test_return_probes.py::test_by_default_no_return_address_is_replaced_and_every_result_is_seen",
    "test_coverage.py::test_a_wait_counts_once_however_many_ranks_have_perf_return_probes",
    "test_ledger.py::test_the_ledger_equals_a_model_after_random_calls_from_many_threads[1]",
    "test_ascend.py::test_a_fault_on_eight_devices_at_once_is_software_and_has_its_kernel",
    "test_old_kernels.py::test_the_debugger_gets_each_of_the_jobs_mounts_restricted_and_the_job_keeps_its_own[new]",
]
FROM_5_17 = ["test_endings.py::test_sigbus_past_the_end_of_a_file_says_so"]
# Only there is a driver's failure log known.
X86 = [
    "test_failure_log.py::test_a_later_hardware_error_is_an_incident_of_its_own[reset()]",
    "test_failure_log.py::test_a_fault_in_the_first_milliseconds_is_seen_on_a_known_file",
    "test_steady_state.py::test_a_job_at_work_hits_no_probe_and_gets_no_uprobes_page",
    "test_hangs.py::test_a_hang_in_any_driver_call_counts[unprobed waits-launch]",
    "test_stderr.py::test_a_terminal_is_read_with_no_probe_though_it_closes_with_its_job",
    "test_stderr.py::test_a_terminal_that_nobody_reads_gives_the_words_that_wait_in_it",
    "test_stderr.py::test_a_rank_that_takes_its_job_down_is_blamed_with_its_exception",
    "test_stderr.py::test_forked_workers_lose_the_breakpoint_and_their_parent_keeps_its_tail[auto]",
]
CRIU = [
    "../kernels/test_criu.py::test_a_restored_job_runs_on_without_the_agent[before the restore]",
    "../kernels/test_criu.py::test_a_restored_job_runs_on_without_the_agent[before the dump]",
    "../kernels/test_criu.py::test_a_restored_job_is_watched_again",
    "../kernels/test_criu.py::test_a_job_that_is_left_running_gets_its_probes_back",
]
LOCKDOWN = ["../kernels/test_lockdown.py::test_only_the_confidentiality_mode_stops_the_agent"]
# Without return probes.
EPAN = [
    "../kernels/test_execute_only.py::test_by_default_results_are_seen_and_no_detour_changes_the_job",
    "../kernels/test_execute_only.py::test_forced_return_probes_kill_a_job_for_a_backtrace_and_for_nothing_else",
    "test_python.py::test_fault_has_its_python_line[held]",
    "test_ledger.py::test_native_callers_of_one_wrapper_are_told_apart",
    "test_coverage.py::test_entry_probes_alone_infer_the_fault_from_its_error_string",
    "test_python.py::test_crash_has_its_python_stack_although_the_process_is_gone[crash]",
    "test_hangs.py::test_call_that_leaves_no_name_in_the_stack_is_found_without_a_return_probe[full-spinning]",
]
SECONDS_A_TEST = 180


def passes(guest, tests):
    pytest = "python3 -m pytest -p kernels.progress -q --no-summary --tb=short --color=no"
    script = f'build/sim/probe-sites >/dev/null && CI=true PATIENCE=120 PYTHONPATH=tests {pytest} "$@"'
    seconds = SECONDS_A_TEST * sum(1 if "::" in test else 20 for test in tests)
    return guest.run(
        ["sh", "-c", script, "sh", *[os.path.normpath(f"tests/e2e/{test}") for test in tests]], seconds
    )


def tests_for(guest, is_short):
    if guest.has_epan:
        return EPAN
    own = X86 if guest.architecture == "amd64" else []
    is_oldest = guest.release == "5.10"
    # CRIU cannot dump a program of this glibc on Linux 5.10, with or without the agent.
    criu = CRIU if guest.architecture == "amd64" and not is_oldest else []
    newer = [] if is_oldest else FROM_5_17
    return SHORT + own[:1] + criu[:1] if is_short else CORE + newer + own + criu + LOCKDOWN


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="only the few tests that CI runs")
    parser.add_argument("--guest", action="append", choices=[guest.name for guest in GUESTS])
    parser.add_argument("tests", nargs="*", help="files or tests under tests/e2e, in place of the core ones")
    options = parser.parse_args()

    names = options.guest or [
        guest.name for guest in GUESTS if not (guest.has_epan and (options.short or options.tests))
    ]
    failed = [
        guest.name
        for guest in GUESTS
        if guest.name in names and not passes(guest, options.tests or tests_for(guest, options.short))
    ]
    if failed:
        sys.exit(f"failed on {', '.join(failed)}")


if __name__ == "__main__":
    main()
