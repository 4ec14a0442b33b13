package redlock_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

func sendInvoice(ctx context.Context, _ int) error { return ctx.Err() }

func Example() {
	ctx := context.Background()

	client, err := redlock.Open([]string{"redis1:6379", "redis2:6379", "redis3:6379"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = client.Do(ctx, "invoice:42", func(ctx context.Context) error {
		return sendInvoice(ctx, 42) // ctx ends if the lock is lost
	})
	fmt.Println(err)
}

func ExampleClient_TryLock() {
	cluster := redlocktest.Start(3, log.Fatal)
	defer cluster.Close()
	client, ctx := cluster.Client(), context.Background()

	work := func(ctx context.Context) error {
		_, err := cluster.Client().TryLock(ctx, "invoice:42")
		fmt.Println(err)
		return ctx.Err()
	}
	send := func() error {
		lock, err := client.TryLock(ctx, "invoice:42", redlock.WithTTL(30*time.Second))
		if errors.Is(err, redlock.ErrHeld) {
			return nil // somebody else is on it
		} else if err != nil {
			return err
		}
		defer lock.Unlock(ctx)
		return work(lock.Context())
	}
	fmt.Println(send())
	// Output:
	// redlock: lock "invoice:42": held by another
	// <nil>
}

func ExampleLock_Detach() {
	cluster := redlocktest.Start(3, log.Fatal)
	defer cluster.Close()
	worker, ctx := cluster.Client(), context.Background()
	lock, err := cluster.Client().Lock(ctx, "invoice:42")
	if err != nil {
		panic(err)
	}

	// In the process that took the lock:
	handle, err := lock.Detach(ctx, 10*time.Minute)
	if err != nil {
		panic(err)
	}

	work := func(ctx context.Context) error { return sendInvoice(ctx, 42) }
	finish := func() error {
		// In the process that gets the handle:
		lock, err := worker.Resume(ctx, handle)
		if err != nil {
			return err
		}
		return lock.Do(ctx, work)
	}
	fmt.Println(finish())
	fmt.Println(errors.Is(finish(), redlock.ErrLost))
	// Output:
	// <nil>
	// true
}

var errStale = errors.New("a later holder has been here")

func ExampleLock_Token_sql() {
	var (
		client *redlock.Client
		db     *sql.DB
	)
	fenced := func(result sql.Result, err error) error {
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); err != nil || n == 1 {
			return err
		}
		return errStale
	}

	err := client.Do(context.Background(), "account:7", func(ctx context.Context) error {
		token := redlock.FromContext(ctx).Token()
		err := fenced(db.ExecContext(ctx,
			`UPDATE accounts SET fence = $1 WHERE id = 7 AND fence <= $1`, token))
		if err != nil {
			return err
		}
		var balance int64
		err = db.QueryRowContext(ctx, `SELECT balance FROM accounts WHERE id = 7`).Scan(&balance)
		if err != nil {
			return err
		}
		return fenced(db.ExecContext(ctx,
			`UPDATE accounts SET balance = $2 WHERE id = 7 AND fence <= $1`, token, balance+100))
	})
	fmt.Println(err)
}

func ExampleLock_Token_redis() {
	server := miniredis.NewMiniRedis()
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Dialer: func(context.Context, string, string) (net.Conn, error) { return server.Dial() }})
	defer rdb.Close()
	cluster := redlocktest.Start(3, log.Fatal)
	defer cluster.Close()
	client := cluster.Client()

	// fenced stamps the token, writes the balance if one is given, and returns it.
	fenced := redis.NewScript(`
		if tonumber(redis.call('HGET', KEYS[1], 'fence') or 0) > tonumber(ARGV[1]) then
			return redis.error_reply('STALE a later holder has been here')
		end
		redis.call('HSET', KEYS[1], 'fence', ARGV[1])
		if ARGV[2] then redis.call('HSET', KEYS[1], 'balance', ARGV[2]) end
		return redis.call('HGET', KEYS[1], 'balance') or '0'`)

	err := client.Do(context.Background(), "lock:account:7", func(ctx context.Context) error {
		token, key := redlock.FromContext(ctx).Token(), []string{"account:7"}
		balance, err := fenced.Run(ctx, rdb, key, token).Int64()
		if err != nil {
			return err
		}
		return fenced.Run(ctx, rdb, key, token, balance+100).Err()
	})

	fmt.Println(err, server.HGet("account:7", "balance"))
	fmt.Println(fenced.Run(context.Background(), rdb, []string{"account:7"}, 1, 0).Err())
	// Output:
	// <nil> 100
	// STALE a later holder has been here
}
