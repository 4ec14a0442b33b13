package node

import (
	"embed"
	"strings"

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
