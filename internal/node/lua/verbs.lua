-- The operations, under the letters of the Verb constants in op.go. Each takes
-- an operation and returns its answer, or nothing for a plain yes. Scripts do
-- not roll back, so each checks first and writes last.

local verbs = {}

-- A job remembers this many ticks, and counts any earlier one as done.
local TICKS = 1024

local function records(op)
  return SIDE .. (op.record == '0' and 'claim:' or 'ticks:') .. KEYS[op.first]
end

local function recorded(op)
  local key = records(op)
  return call('ZSCORE', key, op.record)
    or call('ZCARD', key) >= TICKS and call('ZCOUNT', key, '-inf', op.record) == 0
end

local function record(op)
  local key = records(op)
  call('ZADD', key, op.record, op.record)
  call('ZREMRANGEBYRANK', key, 0, -TICKS - 1)
  outlast(key, op.recordMs)
end

-- Why op cannot have the key now, if it cannot: the rival, the milliseconds
-- until that may change, and the permits taken if another would do.
local function obstacle(key, op, there, current)
  if owns(op, there) then
    return nil
  end
  local vacant = room(key, op.group, current)
  if vacant <= 0 then
    return sub(there or current, 1, 80), call('PTTL', key)
  end
  local first = before(key, op.group, vacant, op.ticket)
  if first then
    return '', first.deadline - now()
  elseif there then
    local taken = groupIn(current) and call('ZRANGE', ends(key), 0, -1) or { holder(current).seat }
    return sub(there, 1, 80), call('PTTL', key), table.concat(taken, ' ')
  end
end

-- Keeps a waiter's place in each queue, or, when it stands aside, in those of
-- the names that it is refused. Returns the most waiters that are ahead of it.
local function wait(op, refused)
  local ahead = 0
  for i = op.first, op.last do
    if op.ticket and (refused[i] or not op.aside) then
      enqueue(KEYS[i], op.ticket, LIFE)
      ahead = math.max(ahead, call('ZLEXCOUNT', queue(KEYS[i]), '-', '(' .. op.ticket))
    elseif op.ticket then
      withdraw(KEYS[i], op.ticket)
    end
    summon(KEYS[i], op.ticket)
  end
  return ahead
end

-- Acquire. With op.other, it takes that holder's place instead of a free one.
function verbs.a(op)
  if op.record and recorded(op) then
    return { DONE }
  elseif forgot then
    return { FORGOT }
  end

  local values, own, refused, refusal = {}, {}, {}, nil
  for i = op.first, op.last do
    local key = KEYS[i]
    local there, current = occupant(key, op)
    if current == NOT_A_STRING or current and not swept[key] and call('PTTL', key) == -1 then
      return { DATA }
    end
    values[i], own[i] = current, owns(op, there)
    if not op.other then
      local rival, ms, taken = obstacle(key, op, there, current)
      refused[i] = rival
      -- The oldest holder decides a tie, and explains a wait better than a queue.
      if rival and (not refusal or refusal[2] == '' or rival ~= '' and rival < refusal[2]) then
        refusal = { HELD, rival, ms, taken or '' }
      end
    elseif not own[i] and not owns(op.other, (occupant(key, op.other))) then
      return there and { HELD, sub(there, 1, 80), 0, '', 0 } or { MISSING }
    end
  end

  if refusal then
    refusal[5] = wait(op, refused)
    return refusal
  end
  for i = op.first, op.last do
    local key = KEYS[i]
    if own[i] then
      prolong(key, op, values[i], op.ms)
    elseif op.other then
      put(key, op, remove(key, op.other, values[i]), op.ms)
    else
      put(key, op, values[i], op.ms)
    end
  end
  if op.ticket then
    op.aside = false
    wait(op, refused)
  end
  local mark = raise(op.firstStripe, op.lastStripe, op.value)
  return mark and { BEHIND, mark }
end

-- Stamp: gives an attempt that holds its names another token.
function verbs.s(op)
  if forgot then
    return { FORGOT }
  end
  for i = op.first, op.last do
    local there, current = occupant(KEYS[i], op)
    if not owns(op, there) then
      return { MISSING }
    elseif groupIn(current) then
      call('HSET', seats(KEYS[i]), op.seat, op.value)
    else
      put(KEYS[i], op, current, math.max(call('PTTL', KEYS[i]), 0) + 1)
    end
  end
  raise(op.firstStripe, op.lastStripe, op.value)
end

local function renew(op, plant)
  for i = op.first, op.last do
    local key = KEYS[i]
    local there, current = occupant(key, op)
    if owns(op, there) then
      prolong(key, op, current, op.ms)
    elseif call('EXISTS', SIDE .. 'revoked:' .. op.id) == 1 then
      return { REVOKED }
    elseif there then
      return forgot and { FORGOT } or { HELD, '', 0, '', 0 }
    elseif plant then
      put(key, op, current, op.ms)
    else
      return { MISSING }
    end
  end
end

-- Renew, which plants a missing value only on a node that forgot.
function verbs.n(op) return renew(op, forgot) end

-- Plant, which renews and plants on any node.
function verbs.p(op) return renew(op, true) end

-- Release. With op.ms the place stays taken that long, by op.other if given.
function verbs.r(op)
  if op.record then
    record(op)
  end
  local missing = false
  for i = op.first, op.last do
    local key = KEYS[i]
    local there, current = occupant(key, op)
    if not owns(op, there) then
      missing = true
    else
      current = remove(key, op, current)
      if op.ms > 0 then
        put(key, op.other or op, current, op.ms)
      end
      summon(key, op.ticket)
    end
  end
  return missing and not forgot and { MISSING }
end

-- Revoke: releases another's lock, and leaves word so that it is not replanted.
function verbs.v(op)
  local ms = op.ms
  op.ms = 0
  verbs.r(op)
  call('SET', SIDE .. 'revoked:' .. op.id, 1, 'PX', digits(ms))
end

-- Withdraw a ticket.
function verbs.w(op)
  for i = op.first, op.last do
    withdraw(KEYS[i], op.ticket)
    summon(KEYS[i])
  end
end

-- Commit a record.
verbs.c = record

-- Check for a record.
function verbs.k(op)
  return recorded(op) and { DONE }
end

-- Inspect: each holder's value and the milliseconds that it has left.
function verbs.i(op)
  local key = KEYS[op.first]
  local current, answer = read(key), { YES }
  local left = call('PTTL', key)
  if current == NOT_A_STRING or left == -1 then
    return { DATA }
  elseif groupIn(current) then
    local all = call('ZRANGE', ends(key), 0, -1, 'WITHSCORES')
    for i = 1, #all, 2 do
      answer[i + 1], answer[i + 2] = call('HGET', seats(key), all[i]) or '', all[i + 1] - now()
    end
  elseif current then
    answer[2], answer[3] = sub(current, 1, 4) == 'rl1:' and current or redis.sha1hex(current), left
  end
  return answer
end

-- Probe: reports the roster.
function verbs.o()
  return { YES, marker[5] or '' }
end

-- Resync: shuts out this sender's earlier batches, which may still be on their
-- way. It is also a test that the node can write; being full is no failure,
-- since renewals and releases still work then.
function verbs.y(op)
  local set = try('SET', KEYS[1], ARGV[1], 'PX', digits(op.ms))
  if set.err and not find(set.err, 'OOM', 1, true) then
    error(set.err, 0)
  end
end
