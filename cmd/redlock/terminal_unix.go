//go:build unix

package main

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// terminal is redlock's controlling terminal. Only its foreground process group
// can read from it, so a job in a group of its own must be lent it.
type terminal struct {
	fd   int // -1 if there is none, which makes every request fail
	lent bool
}

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		fd = -1
	}
	return &terminal{fd: fd}
}

// foreground returns the foreground process group, or 0.
func (t *terminal) foreground() int {
	group, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	if err != nil {
		return 0
	}
	return group
}

func (t *terminal) setForeground(group int) bool {
	return unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) == nil
}

// ours reports whether redlock is in the foreground.
func (t *terminal) ours() bool { return t.foreground() > 0 && t.foreground() == ownGroup() }

func ownGroup() int {
	group, _ := unix.Getpgid(0) // it cannot fail for the caller
	return group
}

// offer starts an interactive command in the foreground. In a pipeline, where a
// pager may need the terminal, the command has to ask for it by using it.
func (t *terminal) offer(attr *syscall.SysProcAttr) {
	input, output := terminal{fd: unix.Stdin}, terminal{fd: unix.Stdout}
	if t.ours() && input.ours() && output.ours() {
		attr.Foreground, attr.Ctty, t.lent = true, t.fd, true
	}
}

// lend puts a group in the foreground if redlock is there, and reports whether it did.
func (t *terminal) lend(group int) bool {
	lent := t.ours() && t.setForeground(group)
	t.lent = t.lent || lent
	return lent
}

// reclaim takes the terminal back from a job that is gone, and resumes whatever in
// redlock's pipeline stopped for want of it. It leaves a terminal that the shell
// has taken meanwhile.
func (t *terminal) reclaim() {
	if t.lent && unix.Kill(-t.foreground(), 0) != nil && t.setForeground(ownGroup()) {
		_ = unix.Kill(0, unix.SIGCONT)
	}
}
