package node

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

var errReply = errors.New("the reply is not one of redlock's script")

// fields reads the parts of a script's reply. A part that is absent or of
// another type reads as zero.
type fields []any

func at[T any](f fields, i int) (v T) {
	if i >= 0 && i < len(f) {
		v, _ = f[i].(T)
	}
	return v
}

func (f fields) duration(i int) time.Duration {
	return time.Duration(at[int64](f, i)) * time.Millisecond
}

// decode stores each call's reply in the call, and returns the server if the
// batch looked at it.
func (c *command) decode(value any) (*Server, error) {
	const header = 3
	reply, _ := value.([]any)
	if identity, ok := value.(string); ok {
		reply = []any{identity, int64(-1), ""}
	}
	if len(reply) < header {
		return nil, errReply
	}
	server := c.server(reply)
	for _, call := range c.ordered {
		call.reply = Reply{Code: Yes, Server: server}
	}
	for i := header; i < len(reply); i++ {
		answer := fields(at[[]any](reply, i))
		position := at[int64](answer, len(answer)-1)
		if len(answer) < 2 || position < 1 || position > int64(len(c.ordered)) {
			return nil, errReply
		}
		call := c.ordered[position-1]
		call.reply = decodeAnswer(call.op.Verb, Code(at[int64](answer, 0)), answer[1:len(answer)-1], server)
	}
	return server, nil
}

func (c *command) server(reply fields) *Server {
	const idLength = 16
	identity := at[string](reply, 0)
	if len(identity) < idLength {
		return nil
	}
	s := &Server{Incarnation: identity[:idLength], RunID: identity[idLength:], Memory: reply.duration(1)}
	if s.Memory < 0 {
		s.Memory = Forever
	}
	if cause := at[string](reply, 2); cause != "" {
		s.Out = &SittingOutError{Cause: causes[cause], Left: time.Duration(c.window)*time.Millisecond - s.Memory}
	}
	return s
}

func decodeAnswer(verb Verb, code Code, f fields, server *Server) Reply {
	d := new(Detail)
	switch code {
	case Yes:
		if verb == Probe {
			d.Roster = Roster(at[string](f, 0))
			break
		}
		for i := 0; i < len(f); i += 2 {
			d.Entries = append(d.Entries, Entry{Value: at[string](f, i), Left: f.duration(i + 1)})
		}
	case Behind:
		d.Mark, d.Err = strconv.ParseInt(at[string](f, 0), 10, 64)
	case Held:
		d.Rival, d.RetryIn, d.Ahead = at[string](f, 0), f.duration(1), int(at[int64](f, 3))
		for permit := range strings.FieldsSeq(at[string](f, 2)) {
			if n, err := strconv.Atoi(permit); err == nil {
				d.Taken = append(d.Taken, n)
			}
		}
	case Missing, Done, Revoked:
	case Failed:
		d.Err = errors.New(at[string](f, 0))
	case forgot:
		d.Err = server.Out
	case data:
		d.Err = ErrData
	default:
		d.Err = errReply
	}
	if d.Err != nil {
		code = Failed
	}
	return Reply{Code: code, Server: server, Detail: d}
}
