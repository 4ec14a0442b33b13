package redlockgocron_test

import (
	"context"
	"log"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlock/redlock/redlockgocron"
	"github.com/redlock/redlock/redlocktest"
)

func report(context.Context) error { return nil }

func onError(job string, err error) { log.Printf("%s: %v", job, err) }

func ExampleNew() {
	cluster := redlocktest.Start(3, log.Fatal)
	defer cluster.Close()
	client := cluster.Client()
	scheduler, err := gocron.NewScheduler()
	if err != nil {
		log.Print(err)
		return
	}

	s := redlockgocron.New(scheduler, client, onError)
	_, err = s.NewJob(gocron.DurationJob(time.Hour), s.Task(report), gocron.WithName("report"))
	if err != nil {
		log.Print(err)
	}
	s.Start()
	defer func() { _ = s.Shutdown() }()
}

func ExampleNewElector() {
	cluster := redlocktest.Start(3, log.Fatal)
	defer cluster.Close()
	client := cluster.Client()

	elector, err := redlockgocron.NewElector(client, "scheduler", onError)
	if err != nil {
		log.Print(err)
		return
	}
	defer elector.Close()
	s, err := gocron.NewScheduler(gocron.WithDistributedElector(elector))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = s.Shutdown() }()
	if _, err := s.NewJob(gocron.DurationJob(time.Hour), elector.Task(report)); err != nil {
		log.Print(err)
	}
	s.Start()
}
