// go_calls DIRECTORY CALL COUNT times one kind of file call, as a Go program makes it, and prints
// what bench/suite/workload.py expects.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	pageBytes = 4096
	pages     = 256
	names     = 1000
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func check(err error) { must(0, err) }

func expect(holds bool) {
	if !holds {
		log.Fatal("a call gave a wrong result")
	}
}

// Each of the file's pages is filled with its own number.
func reading(directory string, size int) func(int) {
	file := must(os.Create(filepath.Join(directory, "data")))
	for page := 0; page < pages; page++ {
		must(file.Write(bytes.Repeat([]byte{byte(page)}, pageBytes)))
	}
	buffer := make([]byte, size)
	return func(choice int) {
		must(file.ReadAt(buffer, int64(choice%pages*pageBytes)))
		expect(buffer[size-1] == byte(choice%pages))
	}
}

func naming(directory string, call func(string)) func(int) {
	paths := make([]string, names)
	for index := range paths {
		paths[index] = filepath.Join(directory, fmt.Sprintf("name-%d", index))
		check(os.WriteFile(paths[index], []byte("x"), 0o644))
	}
	return func(choice int) { call(paths[choice%names]) }
}

func prepare(directory, call string) func(int) {
	switch call {
	case "read_4k":
		return reading(directory, pageBytes)
	case "read_256":
		return reading(directory, 256)
	case "stat":
		return naming(directory, func(path string) { expect(must(os.Stat(path)).Size() == 1) })
	case "open":
		return naming(directory, func(path string) {
			check(syscall.Close(must(syscall.Open(path, syscall.O_RDONLY, 0))))
		})
	}
	log.Fatalf("there is no call %q", call)
	return nil
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: go_calls DIRECTORY CALL COUNT")
	}
	check(os.Mkdir(os.Args[1], 0o755))
	step, count := prepare(os.Args[1], os.Args[2]), must(strconv.Atoi(os.Args[3]))
	state := uint64(1)
	start := time.Now()
	for done := 0; done < count; done++ {
		state = state*6364136223846793005 + 1442695040888963407
		step(int(state >> 33))
	}
	fmt.Printf("{\"ns\": %f}\n", float64(time.Since(start).Nanoseconds())/float64(count))
}
