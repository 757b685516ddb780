// Command notes saves its second argument in the file that its first names.
package main

import (
	"os"
	"path/filepath"
)

func save(path, text string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "draft")
	if err != nil {
		return err
	}
	defer draft.Close()
	if _, err = draft.WriteString(text); err != nil {
		return err
	}
	if err = draft.Sync(); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func main() {
	if err := save(os.Args[1], os.Args[2]); err != nil {
		panic(err)
	}
}
