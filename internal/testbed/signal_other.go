//go:build !unix

package testbed

import "syscall"

// No signal freezes a process here, and sending these fails.
const (
	SigStop = syscall.Signal(-1)
	SigCont = syscall.Signal(-1)
)
