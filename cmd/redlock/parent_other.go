//go:build unix && !linux

package main

import (
	"os"
	"syscall"
)

// bindToParent does nothing here: the watchdog alone ends an abandoned job.
func bindToParent(*syscall.SysProcAttr) {}

func executable() (string, error) { return os.Executable() }
