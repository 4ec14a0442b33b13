// Scheduler runs one cron job on three replicas, and each tick on one of them.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlockcron"
	"github.com/redlock/redlock/redlocktest"
)

func main() {
	cluster := redlocktest.Start(3, log.Fatal) // in production, redlock.Open
	defer cluster.Close()

	for _, name := range []string{"A", "B", "C"} {
		replica := start(cluster.Client(), func(context.Context) error {
			fmt.Printf("%s report sent by replica %s\n", time.Now().Format(time.TimeOnly), name)
			return nil
		})
		defer func() { <-replica.Stop().Done() }()
	}
	time.Sleep(3 * time.Second)
}

func start(client *redlock.Client, report func(context.Context) error) *cron.Cron {
	c := cron.New()
	jobs := redlockcron.New(c, client, func(job string, err error) { log.Printf("%s: %v", job, err) })
	if _, err := jobs.Add("report", "@every 1s", report); err != nil {
		log.Fatal(err)
	}
	c.Start()
	return c
}
