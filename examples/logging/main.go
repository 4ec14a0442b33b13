// Logging sends a client's events to log/slog.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

func logEvents(logger *slog.Logger) redlock.Option {
	return redlock.WithObserver(func(ctx context.Context, e redlock.Event) {
		level := slog.LevelInfo
		if e.Kind == redlock.Lost || e.Kind == redlock.NodeDown || e.Kind == redlock.NodeSittingOut {
			level = slog.LevelWarn
		}
		attrs := []any{"lock", e.Name, "token", e.Token, "duration", e.Duration}
		if e.Node != "" {
			attrs = []any{"node", e.Node}
		}
		if e.Err != nil {
			attrs = append(attrs, "err", e.Err)
		}
		logger.Log(ctx, level, e.Kind.String(), attrs...)
	})
}

func main() {
	cluster := redlocktest.Start(3, log.Fatal) // in production, redlock.Open
	defer cluster.Close()
	client := cluster.Client(logEvents(slog.New(slog.NewTextHandler(os.Stdout, nil))))

	err := client.Do(context.Background(), "report", func(ctx context.Context) error {
		cluster.Down(2)
		cluster.Lose("report")
		return ctx.Err()
	})
	fmt.Println("Do returned:", err)
}
