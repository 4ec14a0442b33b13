package main

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// bindToParent makes the command die with redlock, and its orphans redlock's to reap.
func bindToParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // failing that, init reaps them
}

// executable returns a path to this program that outlasts an upgrade.
func executable() (string, error) { return "/proc/self/exe", nil }
