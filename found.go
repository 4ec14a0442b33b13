package redlock

import (
	"context"

	"github.com/redlock/redlock/internal/node"
)

// join makes sure that the client knows its set's roster, which every batch then
// carries. A node on the roster votes at once; any other must first sit out.
func (c *Client) join(ctx context.Context) *Error {
	if c.config.Roster.Load() != nil {
		return nil
	}
	// The search does not end with ctx, or callers with short deadlines would
	// never found a set that has a silent node.
	select {
	case result := <-c.founding.DoChan("", func() (any, error) { return c.findRoster(), nil }):
		err, _ := result.Val.(*Error)
		return err
	case <-ctx.Done():
		return &Error{ended: ctx.Err()}
	}
}

// findRoster learns the roster from any node that has one, or founds the set.
//
// New nodes look like nodes that have all forgotten. They are taken as new only
// if two successive probes find no roster anywhere and the same incarnations on a
// majority: then there was one moment at which none of them had a past.
func (c *Client) findRoster() *Error {
	if c.config.Roster.Load() != nil {
		return nil
	}
	var probes [2]*ballot
	for i := range probes {
		b, err := c.probe(context.Background(), untilRoster)
		switch {
		case err != nil:
			return err
		case b.roster() != "":
			return c.adopt(b.roster())
		case !b.won():
			return b.fail(ErrNoQuorum)
		}
		probes[i] = b
	}
	founders, ok := probes[1].unchangedSince(probes[0])
	if !ok {
		return probes[1].fail(ErrNoQuorum)
	}
	return c.adopt(node.NewRoster(c.clock.window, founders))
}

// probe asks the nodes who they are, and for their roster.
func (c *Client) probe(ctx context.Context, rule rule) (*ballot, *Error) {
	return c.ask(ctx, &ballot{op: node.Op{Verb: node.Probe}, rule: rule})
}

func (c *Client) adopt(roster node.Roster) *Error {
	if roster.Window() != c.clock.window {
		return &Error{reason: invalid("the nodes have a restart window of %v, this client one of %v",
			roster.Window(), c.clock.window)}
	}
	c.config.Roster.Store(&roster)
	return nil
}
