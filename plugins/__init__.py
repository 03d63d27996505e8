"""The bundled plugins. They use only the public API, and register through entry points, as your own would."""
