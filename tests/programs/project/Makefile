# A project with the usual steps: a generator that is built and run, objects with dependency files,
# an archive, a shared library, and a program that loads it.
objects := $(foreach number,$(shell seq $(PARTS)),part$(number).o)

sum: main.o libparts.so
	$(CC) main.o -L. -lparts -Wl,-rpath,'$$ORIGIN' -o $@

libparts.so: total.o libparts.a
	$(CC) -shared $^ -o $@

libparts.a: $(objects)
	$(AR) rcs $@ $?

total.c: generate
	./generate $(PARTS) > $@

$(objects): part%.o: part.c
	$(CC) $(CFLAGS) -DNUMBER=$* -DPART=part$* -c part.c -o $@

CFLAGS := -fPIC -MMD
-include $(wildcard *.d)
