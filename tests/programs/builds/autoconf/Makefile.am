bin_PROGRAMS = greet
TESTS = greet
