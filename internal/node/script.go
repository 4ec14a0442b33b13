package node

import (
	"embed"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var luaFiles embed.FS

// lua joins files of the script.
func lua(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		source, _ := luaFiles.ReadFile("lua/" + name + ".lua") // any test would miss it
		text.Write(source)
	}
	return text.String()
}

func luaIf(condition, body string) string { return "if " + condition + " then\n" + body + "end\n" }

var (
	// There is one script, so that loading it cannot reorder operations. A call
	// builds only the functions that its batch needs.
	script = lua("head", "guard", "grant") +
		luaIf("left", lua("holders", "queue", "release")+
			luaIf("acquires", lua("acquire"))+
			luaIf("others", lua("verbs"))+
			lua("batch")) +
		lua("tail")
	scriptHash = redis.NewScript(script).Hash()

	markerKey = SidePrefix + "node"
	queuesKey = SidePrefix + "queues"
)

// Commands lists what a node's ACL user must be allowed to run.
const Commands = "eval evalsha get mget set del exists pttl pexpire pexpireat incr decr " +
	"hget hmget hset hdel zadd zrem zcard zcount zscore zrange zrangebyscore zrangebylex " +
	"zlexcount zremrangebylex zremrangebyrank time info publish subscribe scan getrange"

// plain reports whether op has one key and no extras.
func (op *Op) plain() bool {
	return op.Keys != nil && len(op.Keys.names) == 1 && op.Extras == nil
}

var noExtras Extras

func (op *Op) extras() *Extras {
	if op.Extras == nil {
		return &noExtras
	}
	return op.Extras
}

func (op *Op) names() []string {
	if op.Keys == nil {
		return nil
	}
	return op.Keys.names
}

func (op *Op) slots() []uint16 {
	if op.Keys == nil {
		return nil
	}
	return op.Keys.slots
}

func (op *Op) stripes() []uint16 {
	if op.Verb != Acquire && op.Verb != Stamp {
		return nil
	}
	return op.Keys.stripes
}

// command encodes script calls, reusing its buffers.
//
//	KEYS  sender, queue count, each operation's keys, marker
//	ARGV  sequence, number of plain releases, their values, window, roster,
//	      number of stripes, the stripes, then for each other operation:
//	        ms, value                   a plain acquire
//	        "", value, ms, verb         any other plain operation
//	        "", value, ms, VERB, number of keys, number of stripes, ticket,
//	          aside, other, record, record ms
//
// Plain releases go first, to share one MGET and one DEL. Running a release
// early is harmless: what it would overtake of its own lease is never sent.
//
// The reply is identity, memory, cause, and then, for each operation whose
// answer is not a plain yes, a list of its code, its details and its position.
// If there are none and the server has forgotten nothing, it is the identity
// alone, which is empty if plain releases were all that there was to do.
type command struct {
	// Arguments are pointers, which unlike strings and numbers can be put in an
	// interface without allocating.
	args     []any
	ms       []int64
	ordered  []*Call
	sequence int64
	window   int64
}

// verbLetters holds each verb's letter in lower and in upper case.
var verbLetters = func() (letters ['z' + 1][2]string) {
	for v := 'a'; v <= 'z'; v++ {
		letters[v] = [2]string{string(v), strings.ToUpper(string(v))}
	}
	return letters
}()

// encode fills c.args with an EVALSHA of the calls, and c.ordered with the calls
// in the order in which the script numbers them. A nil roster is sent as empty.
func (c *command) encode(calls []*Call, sender, roster *string) {
	c.ordered = c.ordered[:0]
	for _, call := range calls {
		if call.op.Verb == Release && call.op.plain() {
			c.ordered = append(c.ordered, call)
		}
	}
	releases := len(c.ordered)
	for _, call := range calls {
		if call.op.Verb != Release || !call.op.plain() {
			c.ordered = append(c.ordered, call)
		}
	}

	args := c.args[:0]
	args = append(args, "evalsha", &scriptHash, nil, sender, &queuesKey)
	stripes := 0
	for _, call := range c.ordered {
		names := call.op.names()
		for i := range names {
			args = append(args, &names[i])
		}
		stripes += len(call.op.stripes())
	}
	args = append(args, &markerKey)
	args[2] = len(args) - 3

	args = append(args, &c.sequence, releases)
	for _, call := range c.ordered[:releases] {
		args = append(args, &call.op.Value)
	}
	args = append(args, &c.window, roster, stripes)
	for _, call := range c.ordered[releases:] {
		stripes := call.op.stripes()
		for i := range stripes {
			args = append(args, &stripes[i])
		}
	}
	c.ms = c.ms[:0]
	for _, call := range c.ordered[releases:] {
		args = c.appendOp(args, call.op)
	}
	c.args = args
}

func (c *command) appendOp(args []any, op *Op) []any {
	ttl, x := op.TTL, op.extras()
	if !x.KeepUntil.IsZero() {
		ttl = time.Until(x.KeepUntil)
	}
	c.ms = append(c.ms, millis(ttl))
	ms := &c.ms[len(c.ms)-1]
	switch {
	case op.plain() && op.Verb == Acquire:
		return append(args, ms, &op.Value)
	case op.plain():
		return append(args, "", &op.Value, ms, &verbLetters[op.Verb][0])
	}
	args = append(args, "", &op.Value, ms, &verbLetters[op.Verb][1],
		len(op.names()), len(op.stripes()), &x.Ticket, x.Aside, &x.Other)
	if x.Record == nil {
		return append(args, "", 0)
	}
	return append(args, &x.Record.Tick, millis(time.Until(x.Record.Until)))
}

// reset lets go of the operations, so that an idle lane keeps none alive.
func (c *command) reset() {
	clear(c.args)
	clear(c.ordered)
}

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
