-- The one script that a node runs. script.go joins these files, in the order
-- head, guard, marks, (holders, queue, verbs), batch, and describes the
-- arguments and the reply.
--
-- It has no "#!lua" header, which Redis 6.2 lacks and which would make a node
-- that is out of memory refuse releases too.

local call, try = redis.call, redis.pcall
local find, match, sub = string.find, string.match, string.sub

local SIDE = '__redlock__:'
local MARKER, SENDER, QUEUES = KEYS[1], KEYS[2], KEYS[3]
local sequence, window, roster = ARGV[1], ARGV[2], ARGV[3]
local releases, stripes = tonumber(ARGV[4]), tonumber(ARGV[5])
local FIRST_STRIPE = 6

-- Answers, numbered as the Code constants in op.go.
local YES, BEHIND, HELD, MISSING, DONE, REVOKED, FAILED, FORGOT, DATA = 1, 2, 3, 4, 5, 6, 8, 9, 10

local found = call('MGET', unpack(KEYS, 2, 3 + releases))

-- Whether any name on this node may have waiters.
local queues = found[2]

local clock

-- The server's time in milliseconds, the same throughout a batch.
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end
