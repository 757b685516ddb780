package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

func TestGoroutinesSaveAtOnce(t *testing.T) {
	directory := t.TempDir()
	var all sync.WaitGroup
	for i := 0; i < 64; i++ {
		all.Add(1)
		go func(name string) {
			defer all.Done()
			if err := save(filepath.Join(directory, name), name); err != nil {
				t.Error(err)
			}
		}(strconv.Itoa(i))
	}
	all.Wait()
	if names, err := os.ReadDir(directory); len(names) != 64 {
		t.Fatal(names, err)
	}
}

func TestAChildReadsWhatWasSaved(t *testing.T) {
	child := exec.Command("cat", "note")
	child.Dir = t.TempDir()
	if err := save(filepath.Join(child.Dir, "note"), "text"); err != nil {
		t.Fatal(err)
	}
	if text, err := child.Output(); string(text) != "text" {
		t.Fatal(text, err)
	}
}
