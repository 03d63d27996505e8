"""The model that everything else works on: sessions of token trees, cases that edit them, and their files."""
