; Runs a table of calls. Everything is counted in words of 64 bits.
;
; table        its slots, what each grows by in a round, and records up to a null description
; record       description, first task, end of the tasks, and for each operand a slot and a
;              constant, whose sum is its address
; description  kernel, operands, axes, grain, for each axis its size and each operand's stride,
;              and the kernel's parameters
; board        0: the first (upper half) and the end (lower half) of the shares still on offer
;              8: the shares that are done    16: whether a run has the board
;              24: the table    25: the record    26: the function that yields the processor

define internal i64 @word(ptr %words, i64 %position) nounwind {
  %place = getelementptr i64, ptr %words, i64 %position
  %word = load i64, ptr %place
  ret i64 %word
}

define internal void @tasks(ptr %table, ptr %record, i64 %first, i64 %end, ptr %workspace) nounwind {
entry:
  %description = load ptr, ptr %record
  %kernel = load ptr, ptr %description
  %operands = call i64 @word(ptr %description, i64 1)
  %axes = call i64 @word(ptr %description, i64 2)
  %addresses = alloca i64, i64 %operands
  %axis.words = add i64 %operands, 1
  %first.axis = getelementptr i64, ptr %description, i64 4
  %all.words = mul i64 %axes, %axis.words
  %parameters = getelementptr i64, ptr %first.axis, i64 %all.words
  br label %task
task:
  %number = phi i64 [%first, %entry], [%next.number, %ready]
  br label %locate
locate:
  %n = phi i64 [0, %task], [%next.n, %locate]
  %pair = getelementptr [2 x i64], ptr %record, i64 %n, i64 3
  %slot = load i64, ptr %pair
  %constant.place = getelementptr i64, ptr %pair, i64 1
  %constant = load i64, ptr %constant.place
  %variable.place = getelementptr i64, ptr %table, i64 %slot
  %variable = load i64, ptr %variable.place
  %start = add i64 %variable, %constant
  %start.place = getelementptr i64, ptr %addresses, i64 %n
  store i64 %start, ptr %start.place
  %next.n = add i64 %n, 1
  %located = icmp eq i64 %next.n, %operands
  br i1 %located, label %outward, label %locate
outward:
  %axis = phi ptr [%first.axis, %locate], [%next.axis, %advance]
  %rest = phi i64 [%number, %locate], [%quotient, %advance]
  %arrived = icmp eq i64 %rest, 0
  br i1 %arrived, label %ready, label %divide
divide:
  %size = load i64, ptr %axis
  %quotient = udiv i64 %rest, %size
  %index = urem i64 %rest, %size
  %next.axis = getelementptr i64, ptr %axis, i64 %axis.words
  br label %advance
advance:
  %m = phi i64 [0, %divide], [%next.m, %advance]
  %next.m = add i64 %m, 1
  %stride.place = getelementptr i64, ptr %axis, i64 %next.m
  %stride = load i64, ptr %stride.place
  %distance = mul i64 %stride, %index
  %place = getelementptr i64, ptr %addresses, i64 %m
  %old = load i64, ptr %place
  %new = add i64 %old, %distance
  store i64 %new, ptr %place
  %advanced = icmp eq i64 %next.m, %operands
  br i1 %advanced, label %outward, label %advance
ready:
  call void %kernel(ptr %addresses, ptr %parameters, ptr %workspace)
  %next.number = add i64 %number, 1
  %more = icmp slt i64 %next.number, %end
  br i1 %more, label %task, label %done
done:
  ret void
}

; Takes one share and does it, or says that there is none. The owner takes them from the front and
; helpers from the back, so that each tends to find its rows in its own cache.
define internal i1 @take(ptr %board, ptr %workspace, i1 %from.front) nounwind {
entry:
  br label %look
look:
  %offer = load atomic i64, ptr %board monotonic, align 8
  %front = lshr i64 %offer, 32
  %back = and i64 %offer, 4294967295
  %any = icmp ult i64 %front, %back
  br i1 %any, label %claim, label %none
claim:
  %change = select i1 %from.front, i64 4294967296, i64 -1
  %left = add i64 %offer, %change
  %outcome = cmpxchg ptr %board, i64 %offer, i64 %left acquire monotonic
  %won = extractvalue {i64, i1} %outcome, 1
  br i1 %won, label %work, label %look
work:
  ; The owner waits for this share, so the table and the record stay valid.
  %last = sub i64 %back, 1
  %share = select i1 %from.front, i64 %front, i64 %last
  %table.place = getelementptr i64, ptr %board, i64 24
  %table = load ptr, ptr %table.place
  %record.place = getelementptr i64, ptr %board, i64 25
  %record = load ptr, ptr %record.place
  %description = load ptr, ptr %record
  %grain = call i64 @word(ptr %description, i64 3)
  %all.first = call i64 @word(ptr %record, i64 1)
  %all.end = call i64 @word(ptr %record, i64 2)
  %skipped = mul i64 %share, %grain
  %first = add i64 %all.first, %skipped
  %full = add i64 %first, %grain
  %fits = icmp slt i64 %full, %all.end
  %end = select i1 %fits, i64 %full, i64 %all.end
  call void @tasks(ptr %table, ptr %record, i64 %first, i64 %end, ptr %workspace)
  %done = getelementptr i64, ptr %board, i64 8
  %before = atomicrmw add ptr %done, i64 1 release
  ret i1 true
none:
  ret i1 false
}

define internal void @yield(ptr %board) nounwind {
  %place = getelementptr i64, ptr %board, i64 26
  %function = load ptr, ptr %place
  %status = call i32 %function()
  ret void
}

; Offers a record's shares, takes what no helper does, and waits for the rest.
define internal void @share(ptr %table, ptr %record, i64 %shares, ptr %board, ptr %workspace) nounwind {
entry:
  %table.place = getelementptr i64, ptr %board, i64 24
  store ptr %table, ptr %table.place
  %record.place = getelementptr i64, ptr %board, i64 25
  store ptr %record, ptr %record.place
  %done = getelementptr i64, ptr %board, i64 8
  store atomic i64 0, ptr %done monotonic, align 8
  store atomic i64 %shares, ptr %board release, align 8
  br label %work
work:
  %took = call i1 @take(ptr %board, ptr %workspace, i1 true)
  br i1 %took, label %work, label %wait
wait:
  %looks = phi i64 [0, %work], [%more.looks, %unfinished], [%looks, %rest]
  %count = load atomic i64, ptr %done acquire, align 8
  %finished = icmp eq i64 %count, %shares
  br i1 %finished, label %exit, label %unfinished
unfinished:
  %more.looks = add i64 %looks, 1
  %is.long = icmp ugt i64 %looks, 100000
  br i1 %is.long, label %rest, label %wait
rest:
  call void @yield(ptr %board)
  br label %wait
exit:
  ret void
}

; A run that finds the board taken by another thread's does all its tasks itself.
define void @nki_run(ptr %table, i64 %slots, ptr %board, ptr %workspace, i64 %rounds) nounwind {
entry:
  %growths = getelementptr i64, ptr %table, i64 %slots
  %first.record = getelementptr i64, ptr %growths, i64 %slots
  %owner = getelementptr i64, ptr %board, i64 16
  %outcome = cmpxchg ptr %owner, i64 0, i64 1 acquire monotonic
  %owns = extractvalue {i64, i1} %outcome, 1
  br label %round
round:
  %done = phi i64 [1, %entry], [%more.done, %grow]
  br label %next
next:
  %record = phi ptr [%first.record, %round], [%following, %alone], [%following, %together]
  %description = load ptr, ptr %record
  %at.end = icmp eq ptr %description, null
  br i1 %at.end, label %again, label %call
call:
  %operands = call i64 @word(ptr %description, i64 1)
  %grain = call i64 @word(ptr %description, i64 3)
  %first = call i64 @word(ptr %record, i64 1)
  %end = call i64 @word(ptr %record, i64 2)
  %following = getelementptr [2 x i64], ptr %record, i64 %operands, i64 3
  %count = sub i64 %end, %first
  %is.large = icmp sgt i64 %count, %grain
  %is.shared = and i1 %is.large, %owns
  br i1 %is.shared, label %together, label %alone
alone:
  call void @tasks(ptr %table, ptr %record, i64 %first, i64 %end, ptr %workspace)
  br label %next
together:
  %all.but.one = sub i64 %count, 1
  %whole = udiv i64 %all.but.one, %grain
  %shares = add i64 %whole, 1
  call void @share(ptr %table, ptr %record, i64 %shares, ptr %board, ptr %workspace)
  br label %next
again:
  %is.last = icmp sge i64 %done, %rounds
  %more.done = add i64 %done, 1
  br i1 %is.last, label %finish, label %grow
grow:
  %n = phi i64 [0, %again], [%next.n, %grow]
  %slot = getelementptr i64, ptr %table, i64 %n
  %old = load i64, ptr %slot
  %growth = call i64 @word(ptr %growths, i64 %n)
  %new = add i64 %old, %growth
  store i64 %new, ptr %slot
  %next.n = add i64 %n, 1
  %grown = icmp eq i64 %next.n, %slots
  br i1 %grown, label %round, label %grow
finish:
  br i1 %owns, label %release, label %exit
release:
  store atomic i64 0, ptr %owner release, align 8
  br label %exit
exit:
  ret void
}

; Takes shares until it has found none `patience` times in a row.
define void @nki_help(ptr %board, ptr %workspace, i64 %patience) nounwind {
entry:
  br label %look
look:
  %misses = phi i64 [0, %entry], [0, %look], [%more.misses, %idle]
  %took = call i1 @take(ptr %board, ptr %workspace, i1 false)
  br i1 %took, label %look, label %idle
idle:
  call void @yield(ptr %board)
  %more.misses = add i64 %misses, 1
  %goes.on = icmp slt i64 %more.misses, %patience
  br i1 %goes.on, label %look, label %exit
exit:
  ret void
}
