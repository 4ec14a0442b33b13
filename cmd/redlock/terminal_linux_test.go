package main

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redlock/redlock/internal/testbed"
)

// onTerminal starts p with a new controlling terminal for its input.
func onTerminal(t *testing.T, p *process, outputToo bool) *process {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = keyboard.Close() })
	testbed.Check(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	testbed.Check(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	testbed.Check(t, err)
	defer func() { _ = tty.Close() }()

	p.input, p.Stdin, p.SysProcAttr.Setctty = keyboard, tty, true
	if outputToo {
		p.Stdout = tty
	}
	testbed.Check(t, p.Start())
	go func() { _, _ = io.Copy(p, keyboard) }()
	return p
}

func TestTheCommandReadsTheTerminalAndGetsCtrlCButNotCtrlZ(t *testing.T) {
	s := newSite(t)
	for _, outputToo := range []bool{true, false} {
		p := onTerminal(t, s.command("run -n job", `while read line; do echo got $line; done`), outputToo)
		p.send("one\n").await("got one")
		p.send("\x1a").send("two\n").await("got two")
		p.send("\x03").want(-1)
		if status, _ := p.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGINT {
			t.Errorf("redlock ended with %v, want SIGINT", p.ProcessState)
		}
	}
	s.start("run -n job -- true").want(0)
}
