"""A setting that is declared once shows up wherever it is offered."""

import inspect

import pytest

import fuzzproto
from fuzzproto.cli.commands import cli
from fuzzproto.config.option import API
from fuzzproto.config.settings import Settings, offered_by, option_name


@pytest.mark.parametrize("name", ["fuzz", "serve", "repro", "triage", "replay", "import", "record"])
def test_a_command_has_the_options_that_are_declared_for_it(name):
    options = {word for parameter in cli.get_command(None, name).params for word in parameter.opts}
    assert offered_by(name) and set(map(option_name, offered_by(name))) <= options


def test_the_api_has_the_keywords_that_are_declared_for_it():
    keywords = {
        name for function in (fuzzproto.fuzz, fuzzproto.serve) for name in inspect.signature(function).parameters
    }
    assert set(offered_by(API)) <= keywords


def test_a_stored_setting_holds_unless_it_is_given_again():
    stored = Settings(log_pattern="PANIC", cpu_limit=2.0, timeout=5.0).stored()
    assert Settings(cpu_limit=3.0).with_stored(stored) == Settings(log_pattern="PANIC", cpu_limit=3.0)


def test_repro_is_told_what_the_run_has_not_stored():
    settings = Settings(target="stdio:", isolate=True, plugin=("a", "b"), log_pattern="PANIC", seed=1)
    assert settings.repro_arguments() == ["--target", "stdio:", "--isolate", "--plugin", "a", "--plugin", "b"]
