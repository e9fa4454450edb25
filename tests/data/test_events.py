"""Orders, visits, bookings and other events are read together, and each counts once."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.reading import check, read_text, reviews_of
from megusta_recommender.data.dataset import KINDS, Restaurant
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data


def read_files(folder, options=None, **tables):
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(text)
    return read_data(folder, options or ReadOptions())


def events_of(dataset):
    events = dataset.events
    return [
        (dataset.user_ids[user], dataset.restaurants[restaurant].restaurant_id, KINDS[kind])
        for user, restaurant, kind in zip(events.user, events.restaurant, events.kind, strict=True)
    ]


def test_all_tables_are_read_with_one_numbering(tmp_path):
    dataset, report = read_files(
        tmp_path,
        reviews="user,item,stars\nb,r,2\nb,s,5\n",
        ratings="user,item,stars\nb,r,5\n",
        orders="customer_id,store_id,total,request_id\nb,r,9,x\nb,r,12,y\na,s,7,\n",
        bookings="guest,venue\nb,t\n",
        checkins="user,place\na,s\n",
        events="user,item,type,rating\nc,r,click,5\na,t,Favourite,\nb,s,hide,1\n",
    )
    assert events_of(dataset) == [
        ("a", "s", "visit"),
        ("a", "s", "order"),
        ("a", "t", "save"),
        ("b", "r", "review"),
        *[("b", "r", "order")] * 2,
        ("b", "s", "review"),
        ("b", "s", "dismiss"),
        ("b", "t", "booking"),
        ("c", "r", "click"),
    ]
    ratings = [("a", "s", None), ("b", "r", 2), ("b", "s", 5), ("b", "t", None)]
    assert [review[:3] for review in reviews_of(dataset)] == ratings
    assert np.count_nonzero(~np.isnan(dataset.events.rating)) == 2
    assert [table.rows for table in report.tables] == [2, 1, 3, 1, 3]
    assert [name for table in report.tables for name in table.unread] == ["file ratings.csv"]
    assert not any(table.skipped for table in report.tables)
    assert (report.users, report.kinds["order"], report.returns) == (3, 3, 2)
    assert "3 orders, 1 booking, 1 click, 1 save, 1 dismissal; 40% of the" in "".join(report.lines())


@pytest.mark.parametrize(
    ("word", "kind"),
    [
        ("PURCHASE", "order"),
        ("order_completed", "order"),
        ("Check-in", "visit"),
        ("reservation", "booking"),
        ("page_view", "click"),
        ("Bookmarked", "save"),
        ("not interested", "dismiss"),
        ("like", "review"),
        ("", "booking"),
    ],
)
def test_words_for_kinds(tmp_path, word, kind):
    dataset, _ = read_files(tmp_path, bookings=f"user,item,type\na,r,{word}\nb,r,visit\n")
    assert events_of(dataset)[0][2] == kind


def test_a_type_of_restaurant_or_of_service_is_no_kind(tmp_path):
    dataset, report = read_files(tmp_path, orders="user,item,type\na,r,Cafe\nb,s,dine-in\n")
    assert [event[2] for event in events_of(dataset)] == ["order"] * 2
    assert report.tables[0].unread == ["type"]


def test_an_unknown_kind_is_refused_with_flags_that_work(tmp_path):
    with pytest.raises(DataError, match="line 3: type 'Swipe up' ") as refusal:
        read_files(
            tmp_path, reviews="user,item\nb,r\n", events="user,item,type\na,r,order\na,s,Swipe up\na,t,x=1\n"
        )
    flags = re.search("as (.*) does, or let (.*) leave .* event, (.*) says so", str(refusal.value)).groups()
    assert [check(tmp_path, *shlex.split(flag))["kinds"] for flag in flags] == [
        {"visit": 1, "order": 1, "click": 2},
        {"visit": 1, "order": 1},
        {"visit": 4},
    ]
    with pytest.raises(DataError, match="'tap' is none of review"):
        read_data(tmp_path, ReadOptions(types={"Swipe up": "tap"}))


def test_clicks_alone_are_visits_and_dismissals_never_are(tmp_path):
    dataset, report = read_files(tmp_path, events="user,item,type\na,r,view\na,s,dismiss\n")
    assert events_of(dataset) == [("a", "r", "visit"), ("a", "s", "dismiss")]
    assert "kept 1: as visits" in "".join(report.lines())
    with pytest.raises(DataError, match="has no reviews"):
        read_files(tmp_path, events="user,item,type\na,s,dismiss\n")


def test_events_are_the_reviews_unless_they_say_more(tmp_path):
    dataset, _ = read_files(tmp_path, reviews="user,item,stars\na,r,5\n", orders="user,item\n")
    assert dataset.events is dataset.reviews


def test_a_column_goes_to_every_table_that_has_it_or_to_the_one_named(tmp_path):
    tables = {"reviews": "Who,item,rating\na,r,5\n", "orders": "user,Shop name,Code,rating\na,x,r,9\n"}
    columns = {"user_id": "Who", "orders.restaurant_id": "Code"}
    with pytest.raises(DataError, match=r"orders\.csv.*outside the scale.*--column orders\.rating= "):
        read_files(tmp_path, ReadOptions(columns), **tables)
    columns["orders.rating"] = ""
    dataset, _ = read_data(tmp_path, ReadOptions(columns))
    assert (reviews_of(dataset), len(dataset.events)) == ([("a", "r", 5, None)], 2)
    with pytest.raises(DataError, match="no column 'Cuando'"):
        read_data(tmp_path, ReadOptions(columns | {"date": "Cuando"}))


def test_columns_and_words_in_another_language(tmp_path):
    text = "user,item,Tipo,Estado,Fecha,Hora,Importe\n"
    text += "a,r,Pedido,ok,31/01/2024,18.00,3\na,s,Pedido,Anulado,,,4\n"
    columns = {"type": "Tipo", "cancelled": "Estado", "date": "Fecha", "time": "Hora", "value": "Importe"}
    options = ReadOptions(columns, types={"pedido": "order", "anulado": "cancelled"})
    dataset, _ = read_files(tmp_path, options, events=text)
    assert (events_of(dataset), dataset.events.day.tolist()) == ([("a", "r", "order")], [19_753.75])


def test_five_stars_are_not_mixed_into_a_scale_of_ten(tmp_path):
    orders = "user,item,rating\n" + "".join(f"u{row},r,{1 + row % 5}\n" for row in range(30))
    with pytest.raises(DataError, match="far below the scale of 1 to 10"):
        read_files(
            tmp_path, ReadOptions(like_from=7), reviews="user,item,rating\na,r,1\nb,r,10\n", orders=orders
        )


def test_an_encoding_goes_to_the_table_named(tmp_path):
    (tmp_path / "orders.csv").write_text("user,item\nJosé,r\n", encoding="cp1252")
    with pytest.raises(DataError, match="--encoding orders=cp1252"):
        read_files(tmp_path, reviews="user,item\nJosé,r\n")
    assert read_data(tmp_path, ReadOptions(encoding="orders=cp1252"))[0].user_ids == ["José"]


def test_an_order_by_name_joins_the_only_branch_that_the_reviews_know(tmp_path):
    dataset, _ = read_files(
        tmp_path, reviews="user,restaurant,address\na,Sol,1 Quay\n", orders="user,restaurant\na,Sol\n"
    )
    assert [(one.restaurant_id, one.address) for one in dataset.restaurants] == [("Sol @ 1 quay", "1 Quay")]


def test_a_table_with_ids_of_its_own_is_noted(tmp_path):
    _, report = read_files(tmp_path, reviews="user,item\n1,r\n", orders="user,item\na@b.example,r\n")
    assert [note.what.split()[:3] for note in report.tables[1].notes] == [["although", "no", "user_id"]]


@pytest.mark.parametrize(
    ("header", "rows", "count"),
    [
        ("status", ["delivered", "CANCELED", "no-show", "Payment failed", "cancelled_by_user", ""], 2),
        ("order_status", ["partially refunded", "Refunded", "not cancelled"], 2),
        ("status,payment_status", ["done,paid", "done,refunded", "void,paid"], 1),
        ("is_cancelled,refunded_at", ["false,", "TRUE,", "0,2024-01-31 10:00", "0,0000-00-00"], 2),
        ("type", ["order", "refund", "order_cancelled"], 1),
        ("order_id,type", ["1,order", "2,order", "1,refund"], 1),
        ("id,status", ["1,placed", "2,placed", "1,cancelled"], 1),
        ("order_id,status,date", ["1,failed,2024-01-01", "1,paid,2024-01-02"], 1),
        ("order_id,status,date", ["1,void,2024-01-02", "1,paid,2024-01-01", "2,paid,2024-01-01"], 1),
        ("order_id,dish", ["1,soup", "1,pie", " 1 ,tea", "2,soup"], 2),
        ("order_id,event_id", ["1,x", "1,y", ",z", ",z"], 2),
        ("order_id,date", ["1,2024-01-01", "2,2024-01-01", ",2024-01-01"], 2),
        ("order_id,date", ["NULL,2024-01-01", "NULL,2024-01-02", "NULL,2024-01-02"], 2),
        ("order_id,type", ["1,click", "1,order", "1,review"], 3),
        ("type,date", ["click,2024-01-01", "order,2024-01-01", "order,2024-01-01"], 2),
        ("dish", ["soup", "soup"], 2),
    ],
)
def test_which_orders_count(tmp_path, header, rows, count):
    _, report = read_files(
        tmp_path, orders="\n".join([f"user,item,{header}", *(f"a,r,{row}" for row in rows)])
    )
    assert report.events == count
    assert sum(remark.count for remark in report.tables[0].skipped) == len(rows) - count


def test_another_table_cancels_or_repeats_an_order_but_not_its_review(tmp_path):
    dataset, _ = read_files(
        tmp_path,
        reviews="user,item,stars,order_id\na,r,1,7\na,s,5,8\n",
        orders="user,item,order_id\na,r,7\nb,r,7\na,s,8\n",
        events="user,item,order_id,type\na,r,7,refund\na,s,8,purchase\nc,r,9,order\n,,9,cancel\n",
    )
    assert events_of(dataset) == [
        ("a", "r", "review"),
        ("a", "s", "review"),
        ("a", "s", "order"),
        ("b", "r", "order"),
    ]


def test_order_ids_that_a_spreadsheet_rounded_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"order_id '1.2E\+17' .*has lost digits"):
        read_files(tmp_path, orders="user,item,order_id\na,r,1.2E+17\na,r,1.2E+17\n")


ROWS = st.tuples(
    st.sampled_from("ab"),
    st.sampled_from("rs"),
    st.sampled_from(["order", "booking", "click"]),
    st.sampled_from([None, "2024-01-01", "2024-01-02"]),
    st.sampled_from([None, "1", "10", "é" * 200 + "1", "é" * 200 + "2", "12345678", "123456781"]),
)


@settings(max_examples=60)
@given(rows=st.lists(ROWS, max_size=25))
def test_each_event_counts_once(rows):
    rows = [*rows, ("c", "r", "order", None, None)]
    with_ids = {(*row[:3], row[4]) for row in rows if row[4]}
    dated = {row[:4] for row in rows if row[3]} - {row[:4] for row in rows if row[4]}
    expected = [row[:3] for row in (*with_ids, *dated, *(row for row in rows if not any(row[3:])))]
    dataset, _ = read_data(pd.DataFrame(rows, columns=["user", "item", "type", "date", "event_id"]))
    assert sorted(events_of(dataset)) == sorted(expected)
    assert [row[:2] for row in reviews_of(dataset)] == sorted(
        {row[:2] for row in expected if row[2] != "click"}
    )


def test_an_undated_review_comes_before_undated_orders(tmp_path):
    dataset, _ = read_files(tmp_path, events="user,item,type,rating\na,r,order,\na,r,review,4\na,r,order,\n")
    assert [event[2] for event in events_of(dataset)] == ["review", "order", "order"]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_texts_are_those_of_the_reviews_that_count(tmp_path, form):
    rows = [
        ("b", "r", 2, "Cold"),
        ("b", "r", 5, "Hot,\nat last"),
        ("a", "s", 4, "n/a"),
        ("a", "r", 1, "Slow"),
    ]
    getattr(pd.DataFrame(rows, columns=["user", "item", "stars", "text"]), f"to_{form}")(
        tmp_path / f"reviews.{form}"
    )
    dataset, _ = read_files(tmp_path, orders="user,item,comment\n0,q,Ring twice\n")
    texts = dataset.texts
    assert [
        (dataset.user_ids[user], dataset.restaurants[restaurant].restaurant_id, text)
        for user, restaurant, text in zip(texts.user, texts.restaurant, texts.texts, strict=True)
    ] == [("a", "r", "Slow"), ("b", "r", "Hot,\nat last")]


def test_a_restaurants_address_description_and_delivery_radius(tmp_path):
    listing = "id,address,description,delivery_radius_km\nr,1 Quay,Fish,2.5 km\ns,,,3000\n"
    (tmp_path / "restaurants.csv").write_text(listing)
    dataset, report = read_text(tmp_path, "user,item,address,description\na,s,My home,Two pies\n")
    expected = Restaurant("r", address="1 Quay", description="Fish", delivery_radius_km=2.5)
    assert dataset.restaurants == [expected, Restaurant("s")]
    assert "without its delivery_radius_km" in report.tables[1].notes[0].what
