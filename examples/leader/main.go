// Leader elects one of three replicas, follows who leads, and stops each leader
// in turn.
package main

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

func main() {
	cluster := redlocktest.Start(3, log.Fatal) // in production, redlock.Open
	defer cluster.Close()

	var replicas sync.WaitGroup
	defer replicas.Wait()
	running := map[string]context.CancelFunc{}
	for _, address := range []string{"app-a:8080", "app-b:8080", "app-c:8080"} {
		ctx, stop := context.WithCancel(context.Background())
		running[address] = stop
		replicas.Go(func() { campaign(ctx, cluster.Client(), address) })
	}

	ctx, client := context.Background(), cluster.Client()
	for status, err := range client.Watch(ctx, "leader") {
		if err != nil || len(status.Holders) != 1 {
			continue // unknown, or between leaders
		}
		leader := status.Holders[0].Metadata
		if stop, ok := running[leader]; ok {
			fmt.Println(leader, "leads, and is shut down")
			stop()
			delete(running, leader)
		}
		if len(running) == 0 {
			return
		}
	}
}

func campaign(ctx context.Context, client *redlock.Client, address string) {
	err := client.Lead(ctx, "leader", func(ctx context.Context) error {
		<-ctx.Done() // do the leader's work until then
		return nil
	}, redlock.WithMetadata(address))
	if err != nil && ctx.Err() == nil {
		log.Print(err)
	}
}
