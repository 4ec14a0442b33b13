-- The one script that a node runs. script.go joins these files, and encode.go
-- describes the arguments and the reply.
--
-- Redis builds a script's functions anew on every call, which costs more than
-- the commands of a small batch. So this file, guard.lua and grant.lua settle
-- the commonest cases in straight-line code, and the rest runs only if needed.
--
-- It has no "#!lua" header, which Redis 6.2 lacks and which would make a node
-- that is out of memory refuse releases too.

local KEYS, ARGV, call, try = KEYS, ARGV, redis.call, redis.pcall
local SIDE = '__redlock__:'
local releases = ARGV[2] + 0

local found = call('MGET', unpack(KEYS, 1, 2 + releases))
if found[1] and found[1] + 0 > ARGV[1] + 0 then
  return redis.error_reply('ERR batch overtaken by a later one')
end

-- Whether any name on this node may have waiters.
local queues = found[2]

-- The operations that are left for batch.lua, in order.
local left

-- Whether the batch holds more than releases that found their values.
local examine = #ARGV > 5 + releases

-- Releases of sole holders that nobody waits for.
if releases > 0 then
  local doomed, count = { 'DEL', false }, 1
  for i = 3, 2 + releases do
    if found[i] == ARGV[i] and not (queues and call('EXISTS', SIDE .. 'queue:' .. KEYS[i]) == 1) then
      count = count + 1
      doomed[count] = KEYS[i]
    else
      left, examine = left or {}, examine or found[i] ~= ARGV[i]
      left[#left + 1] = { index = i - 2, verb = 'r', value = ARGV[i], ms = 0, first = i, last = i }
    end
  end
  if count > 1 then
    call(unpack(doomed))
  end
  if not left and not examine then
    return ''
  end
end

local find, match, sub = string.find, string.match, string.sub
local MARKER = KEYS[#KEYS]
local window, roster, stripes = ARGV[releases + 3], ARGV[releases + 4], ARGV[releases + 5] + 0
local FIRST_STRIPE = releases + 6

-- Answers, numbered as the Code constants in reply.go.
local YES, BEHIND, HELD, MISSING, DONE, REVOKED, FAILED, FORGOT, DATA = 1, 2, 3, 4, 5, 6, 8, 9, 10
