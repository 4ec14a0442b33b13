//go:build unix

package testbed

import "syscall"

// The signals that freeze and thaw a process.
const (
	SigStop = syscall.SIGSTOP
	SigCont = syscall.SIGCONT
)
