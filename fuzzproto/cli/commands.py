"""The group of all commands. Whatever goes wrong ends as one message and exit status 2."""

import sys
from contextlib import suppress
from typing import Any, NoReturn

import click

from fuzzproto import __version__
from fuzzproto.cli import agent, analyze, campaign, coverage, findings, fuzz_serve, recording, show_import
from fuzzproto.cli.streams import discard, open_closed_streams
from fuzzproto.errors import JobError, extension_error, internal_error

_ONLY_TELL = ("show", "import", "analyze")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            status = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # click would exit with 1, which means findings
            discard(sys.stdout)
            return 0 if ctx.invoked_subcommand in _ONLY_TELL else 2  # a lost verdict must not pass for a good one
        return status


@click.group(
    cls=_Commands,
    commands=[
        fuzz_serve.demo,
        show_import.show,
        show_import.import_,
        recording.record,
        fuzz_serve.replay,
        fuzz_serve.fuzz,
        fuzz_serve.serve,
        findings.report,
        findings.repro,
        findings.triage,
        coverage.coverage,
        analyze.analyze,
        agent.agent,
        campaign.campaign,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 nothing found, 1 findings, 2 the job could not be done, 3 nothing found but incomplete.",
)
@click.version_option(__version__, prog_name="fuzzproto")
def cli() -> None:
    """Test a network server or client for robustness, from one recorded conversation.

    \b
        fuzzproto fuzz login.pcap -- ./server {port}
        fuzzproto serve login.pcap -- ./client {port}
    """


def run() -> NoReturn:
    open_closed_streams()
    try:
        status = cli(prog_name="fuzzproto", standalone_mode=False)
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
        status = 2
    except (click.Abort, KeyboardInterrupt):
        status = _fail("interrupted")
    except JobError as error:
        status = _fail(str(error))
    except SystemExit as error:
        status = _fail(str(blamed)) if (blamed := extension_error(error)) else error.code
    except OSError as error:
        status = _fail(f"{error.filename or 'cannot go on'}: {error.strerror}")
    except Exception as error:
        status = _fail(internal_error(error))
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # or the interpreter would try again, and exit with a status of its own
            discard(stream)
    sys.exit(status or 0)


def _fail(message: str) -> int:
    from fuzzproto.session.text import harmless

    with suppress(OSError):
        click.echo(f"{click.style('error:', fg='red', bold=True)} {harmless(message)}", err=True)
    return 2
