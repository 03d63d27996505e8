"""Puts the parts of a fuzzing run together, and runs it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from random import Random
from typing import cast

from fuzzproto.calibrate.batch_size import allows_batches, allows_shortcuts, gains_more_by_reuse, largest_batch
from fuzzproto.calibrate.handshake import take_quicker_handshake
from fuzzproto.calibrate.prepare import PreparedTarget, prepared_target
from fuzzproto.config.values import FeedbackKind
from fuzzproto.engine.batch_sizer import BatchSizer
from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.jobs.fuzz import FuzzJob
from fuzzproto.engine.jobs.solve import SolveJob
from fuzzproto.engine.limits import Limits
from fuzzproto.engine.loop import FuzzLoop
from fuzzproto.engine.memory_tuning import tune_memory
from fuzzproto.engine.messages import Ended, Started
from fuzzproto.engine.runner import CaseRunner
from fuzzproto.engine.shortcut_runner import ShortcutRunner
from fuzzproto.engine.stats import StatsBuffer
from fuzzproto.engine.tasks.affinity import AffinityTuner
from fuzzproto.engine.tasks.base import Task
from fuzzproto.engine.tasks.exhaustion import ExhaustionGuard
from fuzzproto.engine.tasks.leak_search import LeakSearch
from fuzzproto.engine.tasks.lockout import LockedOut, LockoutWatch
from fuzzproto.engine.tasks.mail import MailReader
from fuzzproto.engine.tasks.publish import Publisher
from fuzzproto.engine.tasks.quiet_clients import QuietClientMonitor
from fuzzproto.engine.tasks.reduction import ReductionTask
from fuzzproto.engine.tasks.slowdown import SlowdownRestarter
from fuzzproto.engine.tasks.solver import SolverClient
from fuzzproto.engine.triage_budget import TriageBudget
from fuzzproto.engine.worker import JobPipe, start_worker
from fuzzproto.errors import JobError, extension_error
from fuzzproto.execute.clients.external import ExternalClientExecutor
from fuzzproto.execute.executor import RunOptions, TargetLost
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.extend.secrets import redacted
from fuzzproto.feedback.base import Feedback
from fuzzproto.feedback.blocks import BlockFeedback
from fuzzproto.feedback.replies import ReplyFeedback
from fuzzproto.mutate.heuristics.from_plugins import ask_plugins
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.plan import Plan
from fuzzproto.mutate.sites import Seeds
from fuzzproto.oracles.leak import LeakOracle
from fuzzproto.process.affinity import CpuAffinity
from fuzzproto.process.holdings import holdings
from fuzzproto.process.server import ServerProcess
from fuzzproto.replay.phases import Phases
from fuzzproto.stages.base import QueueStage, Stage, StageContext
from fuzzproto.stages.late_experiments import LateExperimentStage
from fuzzproto.stages.oracle_probes import oracle_stages
from fuzzproto.stages.phase_learning import PhaseStage
from fuzzproto.stages.registry import RunStages, make_stages
from fuzzproto.store.records import ActiveChecks, Ending
from fuzzproto.triage.backoff import CrashBackoff
from fuzzproto.triage.index import FIRST_WORKER_ID, FindingIndex
from fuzzproto.triage.replayer import Replayer
from fuzzproto.triage.triage import Triage

ExtraStages = Callable[[StageContext], Sequence[Stage]]


def run_fuzzing(job: FuzzJob, channel: JobPipe, resources: ExitStack, extra: ExtraStages = lambda _: ()) -> None:
    settings, resume = job.target.settings, job.resume
    clock = RunClock(lambda: channel.stopping)

    # The target, with its executor and oracles.
    target = resources.enter_context(
        prepared_target(job.sessions, job.target, channel.note, clock.out_of_time, job.revise)
    )
    executor, oracles = target.executor, target.oracles
    job = replace(job, target=target.context.config)  # calibration may have taken another transport

    # Where the cases come from.
    context = _stage_context(job, target)
    feedbacks = _feedbacks(context.instrumentation.feedback, target)
    planned = (
        context.plan.cases(resume.planned + job.shard.number, job.shard.workers) if job.engine_seed is None else ()
    )

    def tell_checks() -> None:
        channel.send(ActiveChecks(oracles.names()))

    retries = QueueStage()  # the cases that a lock-out or a lost state has kept from their mutation
    others = [retries, *_late_experiments(target, context, channel.note), *extra(context)]
    others += oracle_stages(context, oracles, tell_checks)
    is_server = isinstance(executor, ServerExecutor)
    takes_shortcuts = is_server and context.is_guided and allows_shortcuts(job.target, executor.profile)
    learned = list(target.calibration.changes)
    if takes_shortcuts and take_quicker_handshake(cast(ServerContext, target.context), executor.profile):
        learned.insert(0, "the server resumes TLS 1.2 faster than 1.3, so this run uses 1.2")
    learner = PhaseStage(executor.profile, clock.now)
    first = [learner] if takes_shortcuts else []
    stages = make_stages(context, feedbacks, planned, job.inherited, others, executor.plays_on_demand, first)
    if stages.shared:
        stages.shared.take(resume.corpus)

    tune_memory()
    channel.winds_down = True
    channel.send(_started(job, target, context, stages, learned))
    tell_checks()
    clock.start(settings.time, resume.seconds, job.shard.started)

    # Where the results go. The coordinator adds up the hits, so this worker counts only its own.
    earlier = (replace(finding, hits=0) for finding in resume.findings)
    index = FindingIndex(earlier, context.index.flat_legs, channel.send, FIRST_WORKER_ID)
    budget, backoff = TriageBudget(clock, settings.time), CrashBackoff()
    triage = Triage(Replayer(executor, oracles, budget.out_of_time), index)
    stats = StatsBuffer(resume.next_case, resume.planned)
    publisher = Publisher(channel.send, clock, stats, context.discoveries, feedbacks, index, target.context.output)
    failures = FailureHandler(executor, oracles, triage, backoff, budget, clock, publisher.publish)
    limits = _limits(job, clock, index)

    # What runs beside the loop.
    solver = _start_solver(job, target, stages, channel, resources)
    mail = MailReader(channel.receive, stages, index, limits, solver)
    tasks: list[Task] = [publisher, mail, solver] if solver else [publisher, mail]
    sizer = BatchSizer()
    if isinstance(process := target.context.process, ServerProcess):
        affinity = CpuAffinity(process, job.shard.number, job.shard.workers)
        tasks.append(AffinityTuner(affinity, stats, clock))
        tasks.append(SlowdownRestarter(lambda: process.total_usage().cpu, executor, failures, stats))
        tasks.append(ExhaustionGuard(lambda: holdings(process.tasks), failures, channel.note))
        if any(isinstance(oracle, LeakOracle) for oracle in oracles):
            tasks.append(LeakSearch(executor, oracles, failures, triage, clock, channel.note))
        if allows_batches(job.target, executor.profile):
            measure = partial(_measure_batch_size, target, failures, affinity, learner.phases)
            has_coverage = context.instrumentation.feedback.is_coverage
            sizer = BatchSizer(measure, lambda: stages.scheduler.entries_added if has_coverage else 0)
    if isinstance(executor, ServerExecutor):
        can_restart = executor.sees_process or bool(settings.restart)
        tasks.append(LockoutWatch(executor, oracles, failures, backoff, clock, retries, can_restart, channel.note))
    if isinstance(executor, ExternalClientExecutor):
        can_restart = bool(settings.restart)
        tasks.append(QuietClientMonitor(executor, oracles, failures, triage, backoff, clock, can_restart, channel.note))
    tasks.append(ReductionTask(triage, index, failures, budget, clock))

    parts = (stages.scheduler, executor, oracles, backoff, failures, sizer, RunOptions(settings.transcripts))
    runner = ShortcutRunner(*parts, phases=learner.phases, retry=retries.add) if takes_shortcuts else CaseRunner(*parts)
    wait_for_work = None if job.engine_seed is None else mail.wait
    loop = FuzzLoop(stages.scheduler, runner, failures, stats, limits, clock, tasks, wait_for_work)
    try:
        for case, failure in target.calibration.failures:
            failures.handle(failure, [case])
        ending = loop.run()
    except LockedOut:
        ending = Ending.LOCKED_OUT
    except TargetLost:
        ending = Ending.INTERRUPTED if channel.stopping and index.confirmed else Ending.TARGET_LOST
    except Exception as error:  # what the run has found so far still deserves its summary
        if not (blamed := extension_error(error)) and not isinstance(error, JobError):
            raise
        channel.note(str(blamed or error))
        ending = Ending.PLUGIN_FAILED if blamed else Ending.TARGET_LOST
    if target.context.output.is_log_missing:
        channel.note(f"{settings.log} never existed, so nothing in it was checked; check --log")
    publisher.publish()
    channel.send(Ended(ending))


def _stage_context(job: FuzzJob, target: PreparedTarget) -> StageContext:
    instrumentation = target.context.observers.start(target.context.process)
    recording = target.executor.profile.recording
    largest = job.resume.largest_message or job.target.transport.largest_message
    seeds, plan = Seeds(recording.sessions, recording.side, recording.datagrams, largest), job.plan
    if job.revise and (pipeline := target.context.new_pipeline(plan.seed)):
        plan = replace(plan, added=ask_plugins(pipeline.plugins, seeds))
    random_seed = (
        f"{plan.seed} {job.shard.number} {job.resume.next_case}" if job.engine_seed is None else job.engine_seed
    )
    return StageContext(
        job.target.settings,
        Plan(seeds, plan),
        MutationIndex(seeds, recording.flat_legs),
        instrumentation,
        Random(random_seed),
        is_guided=job.mutates_corpus and instrumentation.feedback is not FeedbackKind.NONE,
    )


def _late_experiments(target: PreparedTarget, context: StageContext, note: Callable[[str], None]) -> list[Stage]:
    """Without feedback, a run plays its plan and nothing else."""
    if not (unfinished := target.calibration.unfinished) or not context.is_guided:
        return []
    stage = LateExperimentStage(context, unfinished, target.executor.profile.recording, note)
    return [stage, stage.repaired]


def _feedbacks(kind: FeedbackKind, target: PreparedTarget) -> list[Feedback]:
    """Coverage comes first, if there is any."""
    if kind is FeedbackKind.NONE:
        return []
    profile = target.executor.profile
    replies = ReplyFeedback(profile.recording.sessions, not kind.is_coverage, exit_is_reply=profile.exits_freely)
    if kind is FeedbackKind.EDGES:
        from fuzzproto.feedback.edges import EdgeFeedback  # numpy takes a while to import

        return [EdgeFeedback(), replies]
    if kind is FeedbackKind.BLOCKS:
        return [BlockFeedback(target.context.observers.retire_blocks), replies]
    return [replies]


def _started(
    job: FuzzJob, target: PreparedTarget, context: StageContext, stages: RunStages, learned: list[str]
) -> Started:
    plan, calibration = context.plan, target.calibration
    return Started(
        target=str(target.context.transport),
        sessions=list(calibration.profile.recording.sessions),
        legs=[site.move.leg_id for site in plan.seeds.message_sites],
        heuristics=plan.heuristics,
        plugin_heuristics=plan.settings.added,
        rules=plan.rules,
        command=list(map(redacted, job.target.settings.command)),
        digest=plan.digest(),
        cases=plan.total if stages.is_plan_only else None,
        silence=calibration.profile.silence,
        learned=learned,
        confirmed=calibration.confirmed if job.revise else None,
        feedback=context.instrumentation.feedback,
        words=len(context.dictionary.words) + len(context.dictionary.numbers) if context.is_guided else 0,
        has_fork_server=context.instrumentation.has_fork_server,
        untested=calibration.profile.reach.untested,
        alternative=job.target.adopted,
    )


def _limits(job: FuzzJob, clock: RunClock, index: FindingIndex) -> Limits:
    """The first worker hears of all that the others keep, so it alone watches for a plateau."""
    settings = job.target.settings
    cases = job.shard.share_of(settings.cases - job.resume.cases) if settings.cases else None
    plateau = settings.plateau if job.shard.number == 0 else None
    return Limits(clock, index, cases, settings.findings, job.baseline, plateau)


def _start_solver(
    job: FuzzJob, target: PreparedTarget, stages: RunStages, channel: JobPipe, resources: ExitStack
) -> SolverClient | None:
    if not stages.solutions:
        return None
    solve = SolveJob(target.executor.profile.recording.sessions, job.target, job.plan.seed)
    solver = SolverClient(resources.enter_context(start_worker(solve)), stages.solutions, channel)
    solver.offer(job.resume.corpus)
    return solver


def _measure_batch_size(
    target: PreparedTarget, failures: FailureHandler, affinity: CpuAffinity, phases: Mapping[int, Phases]
) -> int:
    if gains_more_by_reuse(target.context.config, target.executor.profile.recording, phases.values()):
        return 1
    failures.check_target()
    size = largest_batch(target.executor, target.oracles)
    if size > 1:
        affinity.start_over()
    return size
