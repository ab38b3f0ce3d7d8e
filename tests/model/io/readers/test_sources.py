"""Observations come from the tables and files of data centres, and nothing is left out unseen."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from undertow.model import DAY, read_observations

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.txt").write_text(text, encoding="utf-8")
        return read_observations(tmp_path / "a.txt", "temperature", **options)

    return read


def test_a_bottle_file(read):
    found = read("""BOTTLE,20240101XXX
# A comment
EXPOCODE,STNNBR,DATE,TIME,LATITUDE,LONGITUDE,DEPTH,CTDPRS,CTDTMP,CTDTMP_FLAG_W,CTDSAL,CTDSAL_FLAG_W
,,,,,,METERS,DBAR,ITS-90,,PSS-78,
X1,1,20240105,0630,4,-40.5,4200,1000,1.5,2,34.7,4
X1,1,20240105,0630,4,-40.5,4200,500,16.5,3,35.1,2
X1,1,20240105,0630,4,-40.5,4200,10,-999,9,36.5,2
END_DATA
""")
    # The example of TEOS-10's z_from_p has -992.0919 m, for 1000 dbar at 4 degrees.
    assert_allclose(found[["z", "value"]], [[-992.0919, 1.5]], atol=1e-3)
    assert found.attrs["start_date"] == "2024-01-05 06:30:00"
    assert found.attrs["dropped"] == {"no value": 1, "a bad flag": 1}
    assert found.attrs["used"]["CTDPRS"] == "pressure" and "DEPTH" in found.attrs["ignored"]


def test_an_odv_table(read):
    text = """Cruise|Station|yyyy-mm-ddThh:mm:ss.sss|Longitude [degrees_east]|\
Latitude [degrees_north]|Bot. Depth [m]|\
Depth [m]|QV:ODV|Temperature [degC]|QV:ODV|Salinity [psu]|QV:ODV
A|1|2020-01-01T00:00|10|20|900|0|0|25.5|0|35|8
||||||100|0|15.5|1|35|0
||||||200|0|55.5|8|35|0
A|2|2020-01-02T00:00|||900|0|0|25|0|35|0
||||||100|0|15|0|35|0
"""
    with pytest.warns(UserWarning, match="2 with no position"):
        found = read("//<Version>ODV</Version>\n" * 300 + text.replace("|", "\t"))
    assert_allclose(found[["x", "z", "value", "time"]], [[10, 0, 25.5, 0], [10, -100, 15.5, 0]])


def test_a_buoy_without_a_position(read):
    text = """#YY  MM DD hh mm   PRES  ATMP  WTMP
#yr  mo dy hr mn    hPa  degC  degC
2020 01 02 03 50 1013.2  11.0  14.5
2020 01 02 04 50 1013.0    MM 999.0
2020 01 02 05 50 1012.1  11.2    MM
"""
    with pytest.raises(ValueError, match=r"position=\(lon, lat\)"):
        read(text)
    found = read(text, position=(-70, 40), start="2020-01-02")
    assert_allclose(found[["x", "y", "z", "value", "time"]], [[-70, 40, 0, 14.5, 13800]])


def test_tables_without_headings(read, tmp_path):
    roles = {"date": 0, "time": 1, "value": 2}
    found = read(
        "2012-03-20 00:00:00 5.5\n2012-03-20 01:00:00 5.25\n", columns=roles, position=(1, 2, 3)
    )
    assert_allclose(found[["z", "value", "time"]], [[-3, 5.5, 0], [-3, 5.25, 3600]])
    profiles = (
        b"2012-03-20 12:00:00 2 2\n -1.0 4.9\n -5.0 4.8\n2012-03-21 12:00:00 1 2\n -1.0 5.0\n"
    )
    (tmp_path / "t.dat.gz").write_bytes(gzip.compress(profiles))
    found = read_observations(tmp_path / "t.dat.gz", "temperature", position=(-145, 50))
    assert_allclose(found[["z", "value", "time"]], [[-1, 4.9, 0], [-5, 4.8, 0], [-1, 5, DAY]])


@pytest.mark.parametrize(
    ("heading", "cells", "role", "expected"),
    [
        ("Tiefe", (5, 50), "z", -50),
        ("d [m]", (5, 50), "z", -50),
        ("k", (5, 50), "z", -50),
        ("when", ("2020-01-01", "2020-01-03"), "time", 2 * DAY),
    ],
)
def test_a_column_that_might_place_a_row(read, heading, cells, role, expected):
    text = "lat,lon,{},temp\n1,2,{},20\n1,2,{},10\n".format(heading, *cells)
    with pytest.warns(UserWarning, match="is ignored, but it might be"):
        read(text)
    assert read(text, columns={role: heading})[role][1] == expected
    assert read(text, columns={"z": None, "time": None}).attrs["ignored"] == [heading]


def test_columns_settle_any_table(read):
    roles = {"lon": "Länge", "lat": "Breite", "z": "Tiefe", "value": "Wärme"}
    for columns in (roles, {heading: role for role, heading in roles.items()}):
        found = read("Breite;Länge;Tiefe;Wärme\n54,5;7;10;12,5\n", columns=columns)
        assert_allclose(found[["x", "y", "z", "value"]], [[7, 54.5, -10, 12.5]])


@pytest.mark.parametrize(
    ("headings", "cells", "hours"),
    [
        ("date,hour", "2020-01-01,18", 18),
        ("date,time", "2020-01-01,063000", 6.5),
        ("date,time (h)", "2020-01-01,6.5", 6.5),
        ("date,time (UTC-3:30)", "2020-01-01,06:30", 10),
        ("time", "2020-01-01 16:00 UTC+10", 6),
        ("date (yy/mm/dd)", "20/01/02", 24),
        ("JULD", "25567.25", 6),
    ],
)
def test_times_of_day(read, headings, cells, hours):
    assert (
        read(f"{headings},lat,lon,sst\n{cells},1,2,3\n", start="2020-01-01").time[0] == hours * 3600
    )


@pytest.mark.parametrize(
    ("headings", "cells", "cause"),
    [
        ("date,time", "2020-01-01,12", "no clear time of day"),
        ("date,time", "2020-01-01,0675", "not a time of day"),
        ("time (local)", "2020-01-01 06:00", "offset is not given"),
        ("year,month,day", "2021,2,29", "makes no date"),
        ("pressure", "1013.2", "of the air or of the sea"),
        ("depth,DEPH", "5,6", "both `depth` and `DEPH`"),
    ],
)
def test_doubts_are_refused(read, headings, cells, cause):
    with pytest.raises(ValueError, match=cause):
        read(f"{headings},lat,lon,sst\n{cells},1,2,3\n")


def test_minutes_and_hemispheres_in_columns_of_their_own(read):
    found = read("lat_deg,lat_min,N/S,lon_deg,lon_min,E/W,temp\n10,30,S,20,15,W,20\n")
    assert_allclose(found[["x", "y"]], [[-20.25, -10.5]])


def test_flags_of_no_known_scheme(read):
    text = "lat,lon,temp,flag\n1,2,20,0\n1,3,21,1\n1,4,22,4\n"
    with pytest.warns(UserWarning, match="good_flags"):
        assert len(read(text)) == 2
    assert read(text, good_flags=[0]).value.tolist() == [20]


def test_a_data_frame():
    dates = pd.date_range("2020-01-01 01:00", periods=2, tz="Etc/GMT-1")
    frame = pd.DataFrame({"Latitude": 1, "Longitude": ["2W", "3W"], "temp_10m": [20, 21]}, dates)
    found = read_observations(frame, "temperature")
    assert_allclose(found[["x", "z", "value", "time"]], [[-2, -10, 20, 0], [-3, -10, 21, DAY]])
    assert found.attrs["start_date"] == "2020-01-01 00:00:00"
    both = read_observations([found, frame.shift(freq="-3D")], "temperature")
    assert_allclose(both.time / DAY, [3, 4, 0, 1])


def test_argo_profiles_by_their_data_mode(tmp_path):
    def levels(values, **attributes):
        return ("N_PROF", "N_LEVELS"), np.array(values), attributes

    temperature = {"standard_name": "sea_water_temperature", "units": "degree_Celsius"}
    good, nothing = [b"1", b"1"], [np.nan, np.nan]
    xr.Dataset(
        {
            "DATA_MODE": ("N_PROF", [b"R", b"D", b"R"]),
            "JULD": ("N_PROF", [0.0, 10, 20], {"units": "days since 1950-01-01 00:00:00 UTC"}),
            "LATITUDE": ("N_PROF", [1.0, 2, 3]),
            "LONGITUDE": ("N_PROF", [4.0, 5, 6]),
            "POSITION_QC": ("N_PROF", [b"1", b"1", b"4"]),
            "PRES": levels([[0.0, 0]] * 3, units="decibar"),
            "TEMP": levels([[20.0, 21], [22, 23], [24, 25]], **temperature),
            "TEMP_QC": levels([[b"1", b"4"], good, good]),
            "TEMP_ADJUSTED": levels([nothing, [22.5, np.nan], nothing], **temperature),
            "TEMP_ADJUSTED_QC": levels([[b" ", b" "], [b"1", b"4"], [b" ", b" "]]),
            "TEMP_ADJUSTED_ERROR": levels([nothing, [0.002, 0.002], nothing]),
        }
    ).to_netcdf(tmp_path / "a.nc", format="NETCDF3_CLASSIC")
    for source in (tmp_path / "a.nc", xr.load_dataset(tmp_path / "a.nc")):
        found = read_observations(source, "temperature")
        assert_allclose(found, [[4, 1, 0, 20, np.nan, 0], [5, 2, 0, 22.5, 0.002, 10 * DAY]])


def test_a_ragged_array_of_profiles_at_stations():
    dataset = xr.Dataset(
        {
            "a": ("station", [10.0, 20], {"standard_name": "longitude"}),
            "b": ("station", [1.0, 2], {"standard_name": "latitude"}),
            "owner": ("profile", [1, 0], {"instance_dimension": "station"}),
            "count": ("profile", [1, 2], {"sample_dimension": "obs"}),
            "t": ("profile", [0.0, 2], {"units": "days since 2001-02-29", "calendar": "360_day"}),
            "h": ("obs", [-5.0, -6, -7], {"axis": "Z", "positive": "up", "units": "m"}),
            "sst": ("obs", [20.0, 21, 50], {"valid_max": 40.0}),
        }
    )
    found = read_observations(dataset, "temperature")
    assert_allclose(found[["x", "z", "value", "time"]], [[20, -5, 20, 0], [10, -6, 21, 2 * DAY]])
    assert found.attrs["calendar"] == "360_day"


def test_potential_temperature(read):
    # UNESCO Technical Paper 44 has 36.89073 °C for these values, by EOS-80.
    found = read("lat,lon,pres,temp,psal\n30,0,10000,40,40\n", potential_temperature=True)
    assert found.value[0] == pytest.approx(36.89, abs=0.03)


def test_real_files(data):
    argo = read_observations(data / "as-users-bring-them/13857_prof.nc", "temperature")
    assert 14000 < len(argo) <= 14148 and argo.value[0] == pytest.approx(22.235)
    buoys = read_observations(data / "as-users-bring-them/ndbc_latest.txt", "temperature")
    assert len(buoys) == 498 and not buoys.z.any()
    papa = read_observations(
        data / "upstream/papa/t_prof.dat.gz", "temperature", position=(-145, 50)
    )
    assert papa.attrs["start_date"] == "2012-03-20 12:00:00" and papa.value[0] == 4.91
